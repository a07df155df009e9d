//! An HTTP service on loopback that keeps each request, answers as its test says, and can be killed.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;

use crate::support::*;

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub time_ms: i64,
    /// What it was answered.
    pub status: u16,
}

impl Call {
    /// Empty if it has none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn key(&self) -> &str {
        self.header("kafka-key")
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn retries(&self) -> u64 {
        self.header("retry-count").parse().unwrap()
    }

    pub fn is_done(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    pub after: Duration,
}

impl From<u16> for Answer {
    fn from(status: u16) -> Answer {
        Answer { status, ..Answer::default() }
    }
}

pub struct Service {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    routes: axum::Router,
    /// It keeps the port while nothing listens there.
    reserved: TcpSocket,
    runtime: Option<Runtime>,
}

fn bound(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).and_then(|()| socket.bind(address)).unwrap();
    socket
}

impl Service {
    pub fn start<A: Into<Answer>>(answer: impl Fn(&Call) -> A + Send + Sync + 'static) -> Service {
        let (calls, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let kept = calls.clone();
        let routes = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let call =
                Call { path: uri.to_string(), headers, body: body.into(), time_ms: now_ms(), status: 0 };
            let Answer { status, headers, body, after } = answer(&call).into();
            kept.lock().unwrap().push(Call { status, ..call });
            async move {
                tokio::time::sleep(after).await;
                (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(headers), body)
            }
        });
        let reserved = bound(([127, 0, 0, 1], 0).into());
        let url = format!("http://{}/orders", reserved.local_addr().unwrap());
        let mut service = Service { url, calls, routes, reserved, runtime: None };
        service.restart();
        service
    }

    /// Closes its connections, and refuses new ones.
    pub fn kill(&mut self) {
        self.runtime = None;
    }

    pub fn restart(&mut self) {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async { bound(self.reserved.local_addr().unwrap()).listen(1024) });
        runtime.spawn(axum::serve(listener.unwrap(), self.routes.clone()).into_future());
        self.runtime = Some(runtime);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Returns every call, once this many have been answered with success.
    #[track_caller]
    pub fn await_done(&self, count: usize) -> Vec<Call> {
        let done = || self.calls.lock().unwrap().iter().filter(|call| call.is_done()).count();
        wait_until(&format!("{count} successful calls"), || done() >= count);
        self.calls()
    }
}
