//! Takes connections, and bounds what callers can hold, because routing needs descriptors too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tower_http::timeout::RequestBodyTimeoutLayer;

const MAX_CONNECTIONS: usize = 128;
/// For a request's head, for each part of its body, and between two requests.
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(mut listener: TcpListener, routes: Router) {
    let routes = TowerToHyperService::new(routes.layer(RequestBodyTimeoutLayer::new(TIMEOUT)));
    // Oldest first. Each has a token, which has a third owner while a request is being answered.
    let mut connections: VecDeque<(JoinHandle<_>, Arc<()>)> = VecDeque::new();
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        connections.retain(|(task, _)| !task.is_finished());
        // A probe must get through however many callers hang, so the newcomer stays and another goes.
        if connections.len() == MAX_CONNECTIONS {
            let idle = connections.iter().position(|(_, token)| Arc::strong_count(token) <= 2);
            if let Some((task, _)) = connections.remove(idle.unwrap_or(0)) {
                task.abort();
                task.await.ok();
            }
        }
        let (routes, token) = (routes.clone(), Arc::new(()));
        let own = token.clone();
        let service = service_fn(move |request| {
            let (response, busy) = (routes.call(request), own.clone());
            async move { response.await.map(|it| it.map(|body| body.map_frame(move |frame| (frame, &busy).0))) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT);
        connections.push_back((tokio::spawn(http.serve_connection(TokioIo::new(stream), service)), token));
    }
}
