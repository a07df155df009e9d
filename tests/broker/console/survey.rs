//! The survey behind the overview, with no browser.

use std::time::Instant;

use serde_json::Value;

use crate::support::*;

#[test]
fn viewers_share_one_survey_which_keeps_its_clients_and_follows_the_tiers() {
    let deployment = Deployment::new("500ms 1h").with_timers("kafka.debug = \"consumer\"");
    let router = Process::spawn(&mut deployment.command(&["run", "--log-level", "debug"])).ready();
    let waiting = || {
        let overview: Value = serde_json::from_str(&router.get("/api/overview").1).unwrap();
        overview["tiers"][1]["waiting"].as_i64()
    };
    let count = |text| router.log().matches(text).count();
    let (clients, surveys) = (|| count("initialized (builtin.features"), || count("Fetch committed offsets"));
    let before = clients();
    deployment.hand_over([deployment.scheduled(0, 3 * 3_600_000)]);
    wait_until("the first record", || waiting() == Some(1));
    assert!(clients() > before);

    let (started, clients_before, surveys_before) = (Instant::now(), clients(), surveys());
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..20).for_each(|_| assert_eq!(waiting(), Some(1))));
        }
    });
    for total in 2..4 {
        deployment.hand_over([deployment.scheduled(total, 3 * 3_600_000)]);
        wait_until("the next record", || waiting() == Some(total));
    }
    // Each survey reads the commits of both tiers, and is shared for a second.
    let most = 2 * (started.elapsed().as_secs() as usize + 2);
    assert!((1..=most).contains(&(surveys() - surveys_before)), "{}", surveys() - surveys_before);
    assert_eq!(clients(), clients_before);
}
