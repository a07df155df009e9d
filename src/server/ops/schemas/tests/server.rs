//! A web server on loopback that stands in for a registry, and keeps the requests that it gets.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::super::{Registry, Schemas};

const PREFIX: &str = "/apis/ccompat/v7";

pub struct Server {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives these answers, by path.
    pub fn with(answers: impl IntoIterator<Item = (String, Value)>) -> Server {
        let answers: HashMap<_, _> = answers.into_iter().collect();
        Server::new(move |path, stream| match path.strip_prefix(PREFIX).and_then(|path| answers.get(path)) {
            Some(answer) => reply(stream, 200, &answer.to_string()),
            None => reply(stream, 404, r#"{"error_code":40403}"#),
        })
    }

    pub fn always(status: u16, body: String) -> Server {
        Server::new(move |_, stream| reply(stream, status, &body))
    }

    pub fn new(answer: impl Fn(&str, &TcpStream) + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                // A connection without a request is the signal to stop.
                let Some(path) = head.split([' ', '?']).nth(1) else { return };
                requests.lock().unwrap().push(head.clone());
                answer(path, &stream);
            }
        });
        server
    }

    pub fn registry(&self) -> Registry {
        let url = format!("http://{}{PREFIX}/", self.address);
        Registry { url, username: None, password: None, token: None, ca_file: None }
    }

    pub fn schemas(&self) -> Schemas {
        Schemas::new(Some(self.registry()))
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = TcpStream::connect(self.address);
    }
}

fn reply(mut stream: &TcpStream, status: u16, body: &str) {
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
    let _ = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes());
}
