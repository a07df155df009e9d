//! A shop whose card gateway goes down: two real consumer groups on one topic, and a breaker for one of them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

/// It lasts 3 s.
const LEVELS: &str = "1s 2s";
const RETRIES: &str = "delays = '1s'\nretries = 3";
const ENTRY_MS: i64 = 1000;
const ORDERS_A_SECOND: usize = 20;
const EXCEPTION: &str = "java.net.ConnectException";

struct Shop {
    deployment: Deployment,
    payments: String,
    down: Arc<AtomicBool>,
    books: Arc<Mutex<Books>>,
    orders: usize,
}

#[derive(Default)]
struct Books {
    paid: Vec<usize>,
    /// When each retry was tried, and whether it succeeded.
    retries: Vec<(i64, bool)>,
}

fn is_poison(order: usize) -> bool {
    order % 100 == 50
}

impl Shop {
    fn new(guarantee: &str, breaker: &str) -> Shop {
        let deployment = Deployment::new(LEVELS);
        let (origin, payments) = (&deployment.origin, deployment.topic("payments"));
        deployment.configure(&format!(
            "{guarantee}\n[[policy]]\norigin = {origin:?}\ngroup = '*-payments'\n{RETRIES}\nbreaker = {breaker}"
        ));
        Shop { deployment, payments, down: Arc::default(), books: Arc::default(), orders: 0 }
    }

    fn pay(&self) -> Application {
        let (down, books) = (self.down.clone(), self.books.clone());
        self.deployment.application(&self.payments, move |record| {
            let (order, mut books) = (record.id().parse().unwrap(), books.lock().unwrap());
            let succeeds = !down.load(SeqCst) && !is_poison(order);
            books.paid.extend(succeeds.then_some(order));
            books.retries.extend(record.header("retry_count").map(|_| (now_ms(), succeeds)));
            succeeds
        })
    }

    fn trade(&mut self, seconds: usize) {
        let start = now_ms();
        for number in 1..=seconds * ORDERS_A_SECOND {
            self.deployment.writer.write(&self.deployment.origin, [Record::keyed(self.orders)]);
            self.orders += 1;
            sleep_until(start + (number * 1000 / ORDERS_A_SECOND) as i64);
        }
    }

    /// All at once, while the gateway is down. Returns once the breaker is open.
    fn open_with(&mut self, orders: usize) -> Value {
        self.down.store(true, SeqCst);
        self.deployment.writer.write(&self.deployment.origin, (0..orders).map(Record::keyed));
        self.orders = orders;
        wait_for("the breaker to open", || Some(self.breaker()).filter(|it| it["state"] == "open"))
    }

    fn breaker(&self) -> Value {
        self.deployment.json(&["status"])["breakers"][0].clone()
    }

    fn retries(&self) -> Vec<(i64, bool)> {
        self.books.lock().unwrap().retries.clone()
    }

    fn dead(&self) -> BTreeSet<usize> {
        let dead = self.deployment.kafka.read(&self.deployment.dead_letters);
        dead.iter().map(|letter| letter.id().parse().unwrap()).collect()
    }

    #[track_caller]
    fn ends_with_only_the_poison_dead(&self) {
        let (poison, good): (Vec<_>, Vec<_>) = (0..self.orders).partition(|&order| is_poison(order));
        wait_until("every order's end", || {
            self.books.lock().unwrap().paid.len() + self.dead().len() >= self.orders
        });
        let mut paid = self.books.lock().unwrap().paid.clone();
        paid.sort_unstable();
        assert_eq!((Vec::from_iter(self.dead()), paid), (poison, good));
        assert_eq!(self.breaker(), Value::Null);
    }
}

/// Returns the futile retries. Without a breaker it ends with the outage's last dead letter.
fn an_outage_of_ten_tables(guarantee: &str, breaker: bool) -> usize {
    let mut shop = Shop::new(guarantee, &breaker.to_string());
    let routers = [(); 3].map(|()| shop.deployment.spawn()).map(Process::ready);
    let (deployment, mail) = (&shop.deployment, shop.deployment.topic("mail"));
    wait_until("three routers to share the tiers", || deployment.kafka.members(&deployment.entry) == 3);
    let fails_once = |record: &Record| record.header("retry_count").is_some() || !record.id().ends_with('7');
    let _applications = [shop.pay(), deployment.application(&mail, fails_once)];
    shop.trade(5);
    shop.down.store(true, SeqCst);
    shop.trade(30);
    let shown = shop.breaker();
    shop.down.store(false, SeqCst);
    let recovered = now_ms();
    shop.trade(2);
    let futile = || shop.retries().iter().filter(|(_, succeeded)| !succeeded).count();
    if !breaker {
        shop.deployment.await_drained();
        return futile();
    }

    shop.ends_with_only_the_poison_dead();
    let first = shop.retries().into_iter().find(|&(_, succeeded)| succeeded).unwrap().0 - recovered;
    println!("{} futile retries; the first record succeeded {first} ms after the recovery", futile());
    assert!((0..=2 * ENTRY_MS).contains(&first), "{first}");
    let Deployment { origin, kafka, entry, .. } = &shop.deployment;
    let of_mail = |topic| kafka.read(topic).into_iter().filter(|it| it.header("origin_group") == Some(&mail));
    let (failed, returned): (Vec<_>, Vec<_>) = (of_mail(entry).collect(), of_mail(origin).collect());
    assert_eq!((failed.len(), returned.len()), (shop.orders / 10, shop.orders / 10));
    returned.iter().for_each(|record| record.assert_on_time(find(&failed, record.id()), ENTRY_MS));

    assert_eq!([&shown["origin"], &shown["group"], &shown["exception"]], [origin, &shop.payments, EXCEPTION]);
    assert!(shown["held"].as_u64() > Some(400), "{shown}");
    for router in &routers {
        router.await_log("a breaker has closed");
        let log = router.log();
        assert!(
            log.lines().any(|line| line.contains("a breaker is open") && line.contains(EXCEPTION)),
            "{log}"
        );
    }
    futile()
}

fn only_poison_dies_at_a_fifth_of_the_futile_retries(guarantee: &'static str) {
    let without = std::thread::spawn(|| an_outage_of_ten_tables(guarantee, false));
    let (with, without) = (an_outage_of_ten_tables(guarantee, true), without.join().unwrap());
    println!("{with} futile retries with the breaker, {without} without");
    assert!(with * 5 <= without, "{with} of {without}");
}

#[test]
fn matrix_an_outage_of_ten_tables_kills_only_poison_on_three_routers() {
    only_poison_dies_at_a_fifth_of_the_futile_retries("");
}

#[test]
fn matrix_an_outage_of_ten_tables_kills_only_poison_with_exactly_once() {
    only_poison_dies_at_a_fifth_of_the_futile_retries(EXACTLY_ONCE);
}

#[test]
fn it_stays_open_through_a_restart_and_while_the_consumers_are_stopped() {
    let mut shop = Shop::new(EXACTLY_ONCE, "true");
    let (router, application) = (shop.deployment.start(), shop.pay());
    let opened = shop.open_with(300);
    drop(application);
    shop.down.store(false, SeqCst);
    router.stop();
    let (router, returned) =
        (shop.deployment.start(), shop.deployment.kafka.read(&shop.deployment.origin).len());
    router.await_metric("breaker", &[&shop.payments, EXCEPTION, "\"open\""], |open| open == 1.0);
    // That is three times what would count as success without commits.
    sleep_until(now_ms() + 15_000);
    assert_eq!([&shop.breaker()["state"], &shop.breaker()["since"]], [&opened["state"], &opened["since"]]);
    assert!(shop.deployment.kafka.read(&shop.deployment.origin).len() <= returned + 5);
    let _application = shop.pay();
    shop.ends_with_only_the_poison_dead();
}

#[test]
fn matrix_without_the_held_topic_it_opens_and_recovers() {
    let mut shop = Shop::new("topics.held = false", "true");
    let (routers, _application) = ([shop.deployment.start(), shop.deployment.start()], shop.pay());
    // Failures that come while a partition moves are not counted.
    routers[1].await_log(&format!("took partitions tier={:?}", shop.deployment.entry));
    shop.open_with(300);
    sleep_until(now_ms() + 10_000);
    shop.down.store(false, SeqCst);
    shop.ends_with_only_the_poison_dead();
    assert_eq!(shop.deployment.kafka.size(&shop.deployment.held()), 0);
}

#[test]
fn matrix_a_burst_with_poison_opens_nothing() {
    let mut shop = Shop::new("", "true");
    let (router, _application) = (shop.deployment.start(), shop.pay());
    shop.orders = 5000;
    shop.deployment.writer.write(&shop.deployment.origin, (0..shop.orders).map(Record::keyed));
    shop.ends_with_only_the_poison_dead();
    assert!(!router.log().contains("a breaker is open"));
}

#[test]
fn an_operator_sees_it_and_closes_it() {
    let mut shop = Shop::new("", "true");
    let (router, _application) = (shop.deployment.start(), shop.pay());
    let since = shop.open_with(40)["since"].take();
    let (deployment, group) = (&shop.deployment, &*shop.payments);
    let said = format!("(group {group}) is open since {}, on {EXCEPTION}", since.as_str().unwrap());
    assert!(deployment.cli(&["status"]).stdout.contains(&said));
    router.await_metric("breaker_opened_timestamp_seconds", &[group], |at| at > 1e9);
    router.await_metric("group_failures_total", &[group], |count| count >= 80.0);
    wait_until("a held record", || deployment.cli(&["find", "7"]).stdout.contains(&deployment.held()));

    let close = |more: &[&str]| deployment.cli(&[&["breaker", "close", &deployment.origin], more].concat());
    let without_group = close(&[]);
    assert!(without_group.code == 1 && without_group.stdout.contains(group), "{}", without_group.stdout);
    assert!(close(&["--group", group, "--dry-run"]).code == 0 && shop.breaker() != Value::Null);
    assert_eq!(close(&["--group", group, "--by", "on-call", "--reason", "all poison"]).code, 0);
    router.await_log("all poison");
    assert_eq!(deployment.kafka.expect(&deployment.dead_letters, 40)[0].cause(), "exhausted");
    router.await_metric("group_dead_letters_total", &[group, "exhausted"], |count| count == 40.0);
    assert_eq!(deployment.json(&["status"])["breakers"], json!([]));
    for command in [&["find", "7"][..], &["dlq", "list"]] {
        assert!(deployment.cli(command).stdout.contains(group), "{command:?}");
    }
}
