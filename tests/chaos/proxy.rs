//! A TCP relay between the routers and one broker, so that their connections can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Proxy {
    connections: Mutex<Vec<std::sync::Weak<TcpStream>>>,
    /// Requests still reach the broker, and its answers are dropped.
    drops_answers: AtomicBool,
}

impl Proxy {
    pub fn open(listen: u16, broker: u16) -> Arc<Proxy> {
        let listener = TcpListener::bind(("127.0.0.1", listen)).unwrap();
        let proxy = Arc::new(Proxy::default());
        let relay = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(broker) = TcpStream::connect(("127.0.0.1", broker)) else { continue };
                let (client, broker) = (Arc::new(client), Arc::new(broker));
                relay.connections.lock().unwrap().push(Arc::downgrade(&client));
                for (from, to, answers) in [(client.clone(), broker.clone(), false), (broker, client, true)] {
                    let relay = relay.clone();
                    std::thread::spawn(move || relay.copy(&from, &to, answers));
                }
            }
        });
        proxy
    }

    /// Until the next cut, every write through here has an unknown outcome.
    pub fn drop_answers(&self) {
        self.drops_answers.store(true, Relaxed);
    }

    pub fn cut(&self) {
        let mut connections = self.connections.lock().unwrap();
        for connection in connections.drain(..).filter_map(|connection| connection.upgrade()) {
            connection.shutdown(Shutdown::Both).ok();
        }
        self.drops_answers.store(false, Relaxed);
    }

    fn copy(&self, mut from: &TcpStream, mut to: &TcpStream, answers: bool) {
        to.set_nodelay(true).ok();
        let mut buffer = [0; 32 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !(answers && self.drops_answers.load(Relaxed)) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    }
}
