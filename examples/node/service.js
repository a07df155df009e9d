// A service that a subscription posts orders to. It has no Kafka code. Usage: node service.js PORT

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

const webhook = new Webhook(process.env.WEBHOOK_SECRET ?? "");

createServer(async (request, response) => {
  try {
    const order = webhook.verify(
      await buffer(request),
      /** @type {Record<string, string>} */ (request.headers),
    );
    console.log("charged", request.headers["webhook-id"], JSON.stringify(order));
    response.writeHead(204).end();
  } catch (error) {
    // 400 is a dead letter, and the others are retried.
    const status = error instanceof SyntaxError ? 400 : error instanceof WebhookVerificationError ? 401 : 500;
    response.writeHead(status).end(String(error));
  }
}).listen(Number(process.argv[2]), "127.0.0.1");
