// Starts the console, and keeps it current.

import * as api from "./api.js";
import { showBreakers } from "./breakers.js";
import { $, badge, fill, h, message } from "./dom.js";
import { refreshLetters, showFailing, useArchive } from "./letters.js";
import { showPauses } from "./pauses.js";
import { showSubscriptions } from "./subscriptions.js";
import { showSuspects } from "./suspects.js";
import { showTiers } from "./tiers.js";

/**
 * Runs `work` again `ms` after each time it ends, while the tab can be seen.
 * @type {(ms: number, work: () => Promise<void>) => Promise<never>}
 */
async function poll(ms, work) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    await work();
    await new Promise((wake) => setTimeout(wake, ms));
  }
}

async function refreshOverview() {
  try {
    const [overview, metrics] = await Promise.all([api.overview(), api.metrics()]);
    const { prefix, guarantee, problem } = overview;
    document.title = `${prefix} · retry-router`;
    fill($("about"), badge(`prefix ${prefix}`), badge(guarantee));
    fill($("health"), problem ? badge("Not ready", "bad") : badge("Ready", "good"));
    fill($("problem"), problem && `This router is not ready: ${problem}`);
    $("overview").classList.remove("stale");
    useArchive(overview.archive);
    showFailing(showTiers(overview, metrics));
    showBreakers(overview.breakers);
    showSubscriptions(overview.subscriptions);
    showPauses(overview.paused);
    if (overview.suspects) showSuspects(overview.suspects);
    const origins = new Set([...metrics.values()].map(({ labels }) => labels.origin));
    const topics = [...origins].filter((origin) => origin && !origin.startsWith("(")).sort();
    fill($("origins"), ...topics.map((value) => h("option", { value })));
  } catch (error) {
    fill($("health"), badge("No live data", "bad"));
    fill($("problem"), `The tiers, subscriptions, breakers and pauses are not current. ${message(error)}`);
    $("overview").classList.add("stale");
  }
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog")?.close());
}
poll(2000, refreshOverview);
poll(5000, refreshLetters);
