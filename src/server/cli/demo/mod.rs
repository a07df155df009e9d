//! `demo`: the real router, a flaky service and an outage, on librdkafka's in-process mock cluster.

mod outage;
mod push;
mod service;
mod traffic;

use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use tokio::sync::oneshot;

use super::logs::Logs;
use super::output::{self, Outcome};
use crate::kafka::Settings;
use crate::kafka::router::{Cluster, MockCluster};
use crate::server::daemon::Daemon;
use crate::server::engine::config::{Config, Database};
use crate::server::http::Health;
use service::{ORIGIN, PARTITIONS};

const CONFIG: &str = r#"
levels = ["1s", "2s", "3s", "5s"]
origins = ["*"]
topics.create = false
# The mock's classic groups take three seconds to form.
kafka.group.protocol = "consumer"
# Unlike a broker, the mock does not answer a waiting fetch when a record arrives.
kafka.fetch.wait.max.ms = 2

[[policy]]
origin = "charges"
# Its consumer is in no group, so there are no commits to show that a probe was tried.
breaker.silence = "500ms"
"#;
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Keep running afterwards, with steady traffic, for the console and your own clients
    #[arg(long)]
    stay: bool,
    /// The address for the console, /metrics, /healthz and /readyz [default: a free port on loopback]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Post a few orders to your own service, as a subscription does
    #[arg(long, value_hint = clap::ValueHint::Url)]
    url: Option<String>,
    /// Sign those requests with this secret, which starts with whsec_
    #[arg(long, env = "WEBHOOK_SECRET", hide_env_values = true)]
    secret: Option<String>,
}

pub fn run(args: &Args, logs: &Logs) -> anyhow::Result<Outcome> {
    let text = [CONFIG, if args.url.is_some() { push::SECTION } else { "" }].concat();
    let variable = |name: &str| if name == "URL" { args.url.clone() } else { args.secret.clone() };
    let mut config = Config::parse(&text, &variable).map_err(|error| anyhow!(error.message))?;
    config.listen = args.listen.unwrap_or(SocketAddr::new(config.listen.ip(), 0));
    let folder = args.stay.then(tempfile::tempdir).transpose()?;
    if let Some(folder) = &folder {
        (config.archive.database, config.archive.named) =
            (Database::File(folder.path().join("demo.db")), true);
    }
    // Never dropped: clients that are still closing would log its end as an outage.
    let mock = ManuallyDrop::new(MockCluster::new(1)?);
    for topic in config
        .tier_topics()
        .chain([
            ORIGIN.to_owned(),
            config.names.dead_letters(ORIGIN),
            outage::ORIGIN.to_owned(),
            traffic::ORIGIN.to_owned(),
            config.names.shared_dead_letters(),
            config.names.pauses(),
            config.names.held(),
            config.names.breakers(),
            config.names.suspects(),
            config.names.subscriptions(),
        ])
        .chain(config.subscriptions.keys().map(|group| config.names.return_topic(group, ORIGIN)))
    {
        mock.create_topic(&topic, PARTITIONS as i32, 1)?;
    }
    let mut settings =
        Settings::for_router(config.kafka.iter().map(|it| (it.key.as_str(), it.value.as_str())));
    settings.set("bootstrap.servers", &mock.bootstrap_servers());
    let daemon = Daemon {
        config: Arc::new(config),
        cluster: Cluster::mock(&settings)?,
        health: Health::starting(),
        watched: None,
        instance: None,
        dropped_log_lines: logs.dropped_lines(),
    };

    let (config, health, stay) = (daemon.config.clone(), daemon.health.clone(), args.stay);
    let (done, finished) = oneshot::channel();
    if stay {
        let (config, settings) = (config.clone(), settings.clone());
        std::thread::spawn(move || traffic::run(&config, &settings));
    }
    std::thread::spawn(move || done.send(show(&config, &settings, &health, stay)));
    let mut result = Ok(());
    daemon.run(async {
        result = finished.await.context("the demo ended early").flatten();
        if stay && result.is_ok() {
            std::future::pending::<()>().await;
        }
    })?;
    result.map(|()| Outcome::Fine)
}

fn show(config: &Config, settings: &Settings, health: &Health, stay: bool) -> anyhow::Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    let levels: Vec<String> = config.table.levels.iter().map(ToString::to_string).collect();
    output::line(
        "This is the real router. The broker is a stand-in: librdkafka's mock cluster, in this process.",
    )?;
    let reader = match config.subscriptions.values().next() {
        Some(subscription) => {
            format!("A subscription posts the records of `{ORIGIN}` to {}.", subscription.service)
        }
        None => format!("A flaky service reads `{ORIGIN}`; five of its records are followed here."),
    };
    output::line(format!("Levels: {}. {reader}\n", levels.join(", ")))?;
    while let Err(problem) = health.ready() {
        ensure!(Instant::now() < deadline, "the router did not become ready: {problem}");
        std::thread::sleep(Duration::from_millis(20));
    }
    match config.subscriptions.is_empty() {
        true => show_cycle(config, settings, deadline)?,
        false => push::run(config, &Cluster::mock(settings)?, deadline)?,
    }
    if stay {
        let (brokers, entry) = (settings.brokers(), config.entry_topic());
        output::line(format!(
            "\nThe stand-in broker stays at {brokers} until Ctrl-C. Write to {entry} with the header origin_topic={ORIGIN}."
        ))?;
        if let Some(console) = health.console() {
            output::line(format!("The console is at http://{console}/"))?;
        }
    }
    Ok(())
}

fn show_cycle(config: &Config, settings: &Settings, deadline: Instant) -> anyhow::Result<()> {
    // It runs meanwhile, and is told afterwards.
    let ((lines, story), own) = (mpsc::channel(), (config.clone(), settings.clone()));
    let outage = std::thread::spawn(move || outage::run(&own.0, &own.1, deadline, &lines));
    let gaps = service::run(config, settings, deadline)?;
    output::line("\nMeasured by the service, from handing a failure over to reading it again:\n")?;
    let rows =
        gaps.into_iter().zip(&config.table.levels).zip(1..).map(|((mut gaps, level), retry): (_, usize)| {
            gaps.sort();
            let at = |index: usize| {
                gaps.get(index).map_or("-".to_owned(), |gap| format!("{:.3} s", gap.as_secs_f64()))
            };
            [
                retry.to_string(),
                level.to_string(),
                gaps.len().to_string(),
                at(0),
                at(gaps.len() / 2),
                at(gaps.len().saturating_sub(1)),
            ]
        });
    output::table(["RETRY", "DELAY", "RECORDS", "SHORTEST", "MEDIAN", "LONGEST"], rows)?;
    output::line(format!(
        "\nMeanwhile, a gateway was down for {}, longer than the table. `{}` has a policy with a breaker.\n",
        output::duration(outage::LENGTH),
        outage::ORIGIN
    ))?;
    story.into_iter().try_for_each(output::line)?;
    outage.join().ok().context("the outage ended early")?
}
