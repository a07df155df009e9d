"""Makes the SCRAM users and ACLs that stdin asks for; rdkafka has no calls for either.

Each ACL is as `check --json` prints it, and goes to the user named after its command.
"""

import json
import re
import sys
import time

from confluent_kafka import admin

client = admin.AdminClient({"bootstrap.servers": sys.argv[1]})
request = json.load(sys.stdin)

for user, password in request.get("scram", {}).items():
    for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
        info = admin.ScramCredentialInfo(mechanism, 4096)
        change = admin.UserScramCredentialUpsertion(user, info, password.encode())
        client.alter_user_scram_credentials([change])[user].result()

bindings = {
    admin.AclBinding(
        # librdkafka calls the cluster resource BROKER.
        acl["resource_type"].replace("cluster", "broker"),
        acl["name"],
        acl["pattern_type"],
        f"User:{acl['command']}",
        "*",
        re.sub("(?<=.)(?=[A-Z])", "_", operation),
        "allow",
    )
    for acl in request.get("acls", [])
    for operation in acl["operations"]
}
if bindings:
    for future in client.create_acls(list(bindings)).values():
        future.result()
    everything = admin.AclBindingFilter("any", None, "any", None, None, "any", "any")
    while not bindings <= set(client.describe_acls(everything).result()):
        time.sleep(0.1)
