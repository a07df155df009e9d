//! A relay between clients and one broker, which can cut connections, slow answers and hold requests back.
//!
//! It puts its own port into the answers that name the broker, so a client that starts here stays here.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, Instant};

use crate::wait_until;

/// A request's kind, by its number in Kafka's protocol.
#[derive(Clone, Copy, Debug)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    Metadata = 3,
    OffsetCommit = 8,
    FindCoordinator = 10,
    JoinGroup = 11,
    Heartbeat = 12,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    DescribeConfigs = 32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// Every such request, until the release.
    All,
    /// The next one.
    One,
    /// The next one, while its client is cut off and so sends it again.
    OneAndCut,
}

/// Requests that are held back. Dropping it sends them on, late.
pub struct Held(Arc<Hold>);

struct Hold {
    api: Api,
    texts: Vec<String>,
    holding: Holding,
    caught: AtomicUsize,
    released: AtomicBool,
    sent: AtomicUsize,
}

#[derive(Default)]
pub struct Proxy {
    pub address: String,
    /// The broker's, and its own.
    ports: (u16, u16),
    clients: Mutex<Vec<Weak<TcpStream>>>,
    /// Requests still reach the broker, and its answers are dropped.
    drops_answers: AtomicBool,
    slow: Mutex<BTreeMap<String, Duration>>,
    misdirected: Mutex<Option<String>>,
    hidden: Mutex<Vec<String>>,
    holds: Mutex<Vec<Arc<Hold>>>,
    fetch_waits: Mutex<BTreeSet<(i32, i32)>>,
}

impl Proxy {
    /// On any free port.
    pub fn to(broker: &str) -> Arc<Proxy> {
        Proxy::open(0, broker.rsplit(':').next().unwrap().parse().unwrap())
    }

    pub fn open(listen: u16, broker: u16) -> Arc<Proxy> {
        let listener = TcpListener::bind(("127.0.0.1", listen)).unwrap();
        let own = listener.local_addr().unwrap();
        let proxy =
            Arc::new(Proxy { address: own.to_string(), ports: (broker, own.port()), ..Proxy::default() });
        let relay = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(broker) = TcpStream::connect(("127.0.0.1", broker)) else { continue };
                let relay = relay.clone();
                std::thread::spawn(move || relay.serve(Arc::new(client), &broker));
            }
        });
        proxy
    }

    /// Until the next cut, every write through here has an unknown outcome.
    pub fn drop_answers(&self) {
        self.drops_answers.store(true, SeqCst);
    }

    pub fn cut(&self) {
        for client in self.clients.lock().unwrap().drain(..).filter_map(|client| client.upgrade()) {
            client.shutdown(Shutdown::Both).ok();
        }
        self.drops_answers.store(false, SeqCst);
    }

    /// Writes to the topics with `text` in their names take this long. As on a broker, other answers wait behind them.
    pub fn slow_writes(&self, text: &str, delay: Duration) {
        self.slow.lock().unwrap().insert(text.to_owned(), delay);
    }

    /// The broker refuses the next write to the topic for the moment, as one does that is about to become its leader.
    pub fn refuse_write(&self, topic: &str) {
        *self.misdirected.lock().unwrap() = Some(topic.to_owned());
    }

    /// The broker's answers have these settings under another name.
    pub fn hide_settings(&self, keys: &[&str]) {
        *self.hidden.lock().unwrap() = keys.iter().map(|&key| key.to_owned()).collect();
    }

    /// How many milliseconds, and for how many bytes, the fetches since the last call would wait.
    pub fn take_fetch_waits(&self) -> BTreeSet<(i32, i32)> {
        std::mem::take(&mut self.fetch_waits.lock().unwrap())
    }

    /// Holds requests that contain one of these texts. Those behind them on their connections wait too.
    pub fn hold(&self, api: Api, texts: &[&str], holding: Holding) -> Held {
        let (texts, (caught, released, sent)) =
            (texts.iter().map(|&it| it.to_owned()).collect(), Default::default());
        let hold = Arc::new(Hold { api, texts, holding, caught, released, sent });
        self.holds.lock().unwrap().push(hold.clone());
        Held(hold)
    }

    fn serve(&self, client: Arc<TcpStream>, broker: &TcpStream) {
        self.clients.lock().unwrap().push(Arc::downgrade(&client));
        [&client, broker].iter().for_each(|stream| drop(stream.set_nodelay(true)));
        let (asked, awaited) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                self.answers(broker, &client, awaited).ok();
                client.shutdown(Shutdown::Both).ok();
            });
            self.requests(&client, broker, asked).ok();
            broker.shutdown(Shutdown::Both).ok();
        });
    }

    /// Tells `asked` each one's kind, and when its answer may go back.
    fn requests(
        &self,
        client: &TcpStream,
        mut broker: &TcpStream,
        asked: mpsc::Sender<(i16, Instant)>,
    ) -> io::Result<()> {
        loop {
            let mut request = frame(client)?;
            let kind = i16::from_be_bytes([request[4], request[5]]);
            let is = |api: Api| kind == api as i16;
            self.fetch_waits.lock().unwrap().extend(is(Api::Fetch).then(|| fetch_wait(&request)));
            // A topic's name is near the start, and a record's bytes are not worth searching.
            let has = |text: &str| {
                text.is_empty() || find(&request[..request.len().min(512)], text.as_bytes()).is_some()
            };
            let catches = |hold: &&Arc<Hold>| {
                is(hold.api)
                    && !hold.released.load(SeqCst)
                    && hold.texts.iter().any(|text| has(text))
                    && (hold.caught.fetch_add(1, SeqCst) == 0 || hold.holding == Holding::All)
            };
            let hold = self.holds.lock().unwrap().iter().find(catches).cloned();
            if hold.as_ref().is_some_and(|hold| hold.holding == Holding::OneAndCut) {
                client.shutdown(Shutdown::Both)?;
            }
            while hold.as_ref().is_some_and(|hold| !hold.released.load(SeqCst)) {
                std::thread::sleep(Duration::from_millis(10));
            }
            let slows =
                |(text, delay): (&String, &Duration)| (is(Api::Produce) && has(text)).then_some(*delay);
            let delay = self.slow.lock().unwrap().iter().filter_map(slows).max();
            let at = Instant::now() + delay.unwrap_or_default();
            asked.send((kind, at)).ok();
            if let Some(topic) =
                self.misdirected.lock().unwrap().take_if(|topic| is(Api::Produce) && has(topic))
            {
                let name = find(&request, topic.as_bytes()).unwrap();
                request[name] = b'-';
            }
            broker.write_all(&request)?;
            if let Some(hold) = hold {
                // Its client may have gone, and the broker must not see the connection end first.
                std::thread::sleep(Duration::from_millis(300));
                hold.sent.fetch_add(1, SeqCst);
            }
        }
    }

    fn answers(
        &self,
        broker: &TcpStream,
        mut client: &TcpStream,
        awaited: mpsc::Receiver<(i16, Instant)>,
    ) -> io::Result<()> {
        let [real, own] = [self.ports.0, self.ports.1]
            .map(|port| [b"127.0.0.1", &i32::from(port).to_be_bytes()[..]].concat());
        loop {
            let mut answer = frame(broker)?;
            let (kind, at) = awaited.recv().map_err(io::Error::other)?;
            for key in self.hidden.lock().unwrap().iter().filter(|_| kind == Api::DescribeConfigs as i16) {
                while let Some(start) = find(&answer, key.as_bytes()) {
                    answer[start] = b'-';
                }
            }
            let names_broker = kind == Api::Metadata as i16 || kind == Api::FindCoordinator as i16;
            if let Some(start) = names_broker.then(|| find(&answer, &real)).flatten() {
                answer[start..][..own.len()].copy_from_slice(&own);
            }
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            if !self.drops_answers.load(SeqCst) {
                client.write_all(&answer)?;
            }
        }
    }
}

impl Held {
    pub fn has_caught(&self) -> bool {
        self.0.caught.load(SeqCst) > 0
    }

    /// Returns once the broker has had the request.
    #[track_caller]
    pub fn release(self) {
        self.0.released.store(true, SeqCst);
        wait_until("the held request to arrive", || self.0.sent.load(SeqCst) > 0);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.released.store(true, SeqCst);
    }
}

/// A request or an answer, with its length.
fn frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

/// From version 15 on, these two numbers follow the header, which ends with the client's id and no tags.
fn fetch_wait(request: &[u8]) -> (i32, i32) {
    let body = 15 + usize::from(u16::from_be_bytes([request[12], request[13]]));
    [body, body + 4].map(|at| i32::from_be_bytes(request[at..at + 4].try_into().unwrap())).into()
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}
