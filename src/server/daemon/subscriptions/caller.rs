//! Posts a record to a service, and reads the answer. The client knows neither redirects nor proxies,
//! so a request goes only to the URL in the file.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http::header::RETRY_AFTER;
use http::{Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper_tls::HttpsConnector;
use hyper_tls::native_tls::{Certificate, Identity, TlsConnector};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{HttpConnector, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::standing::Call;
use crate::client::{Blame, Failure};
use crate::kafka::clock;
use crate::protocol::time::whole_units;
use crate::server::engine::config::{Service, Subscription};
use crate::server::engine::subscription::{self, MAX_ANSWER_BYTES, Read, Verdict};
use crate::server::ops::load::read_limited;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the body of an answer is waited for. The status has decided already.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(1);
/// Less than Node's and uvicorn's five seconds, so that a request does not meet their closing.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const MAX_PEM_BYTES: usize = 4 << 20;

pub struct Caller {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: Uri,
    service: Service,
    timeout: Duration,
}

impl Caller {
    pub fn new(Subscription { service, timeout, .. }: &Subscription) -> anyhow::Result<Caller> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_CONNECTION)
            .build(HttpsConnector::from((tcp, tls(service)?.into())));
        Ok(Caller {
            client,
            url: service.url.clone().context("it has no url")?,
            service: service.clone(),
            timeout: *timeout,
        })
    }

    pub async fn call(
        &self,
        read: &Read<'_>,
        retry_count: u64,
        max_delay: Duration,
    ) -> (Call, Result<(), Failure>) {
        let headers = match subscription::headers(read, retry_count, &self.service, clock::wall()) {
            Ok(headers) => headers,
            Err(reason) => return (Call::Rejected, Err(Failure::reject(reason))),
        };
        let mut request =
            Request::new(Full::new(Bytes::copy_from_slice(read.record.value().unwrap_or_default())));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, self.url.clone(), headers);
        let connection = capture_connection(&mut request);
        let root_cause = |error| anyhow::Error::from(error).root_cause().to_string();
        let silence = || format!("no answer in {}", whole_units(self.timeout));
        let (cause, blame) = match tokio::time::timeout(self.timeout, self.client.request(request)).await {
            Ok(Ok(answer)) => return judge(answer, max_delay).await,
            Ok(Err(error)) if error.is_connect() => {
                (format!("cannot connect: {}", root_cause(error)), Blame::Connection)
            }
            Ok(Err(error)) => (format!("the call broke off: {}", root_cause(error)), Blame::Unknown),
            Err(_) if connection.connection_metadata().is_none() => {
                (format!("cannot connect: {}", silence()), Blame::Connection)
            }
            Err(_) => (format!("timeout: {}", silence()), Blame::Unknown),
        };
        let mut failure = Failure::retry(&cause);
        failure.blame = blame;
        (Call::Failed(cause), Err(failure))
    }
}

fn tls(service: &Service) -> anyhow::Result<TlsConnector> {
    let read = |path: &Path| {
        read_limited(path, MAX_PEM_BYTES).with_context(|| format!("cannot read {}", path.display()))
    };
    let mut tls = TlsConnector::builder();
    if let Some(ca) = &service.ca {
        let roots = Certificate::stack_from_pem(&read(ca)?).ok().filter(|roots| !roots.is_empty());
        let roots = roots.with_context(|| format!("{} has no certificate in PEM", ca.display()))?;
        roots.into_iter().fold(tls.disable_built_in_roots(true), |tls, root| tls.add_root_certificate(root));
    }
    if let Some([cert, key]) = &service.identity {
        tls.identity(Identity::from_pkcs8(&read(cert)?, &read(key)?).with_context(|| {
            let (cert, key) = (cert.display(), key.display());
            format!("{cert} and {key} must be a certificate and its PKCS #8 key, in PEM (`openssl pkey` converts a key)")
        })?);
    }
    tls.build().context("cannot set up TLS")
}

async fn judge(mut answer: Response<Incoming>, max_delay: Duration) -> (Call, Result<(), Failure>) {
    let mut body = Vec::new();
    // A connection is used again only if its answer was read to the end.
    if !answer.is_end_stream() {
        let read = async {
            while body.len() < MAX_ANSWER_BYTES
                && let Some(Ok(frame)) = answer.frame().await
            {
                body.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            }
        };
        tokio::time::timeout(BODY_TIMEOUT, read).await.ok();
    }
    let (status, retry_after) = (answer.status(), answer.headers().get(RETRY_AFTER).map(|it| it.as_bytes()));
    match Verdict::of(status, retry_after, &body, max_delay, clock::wall()) {
        Verdict::Done => (Call::Done, Ok(())),
        Verdict::Rejected { reason } => (Call::Rejected, Err(Failure::reject(reason))),
        Verdict::Failed { reason, delay } => {
            let mut failure =
                delay.map_or_else(|| Failure::retry(&reason), |it| Failure::retry_after(it, &reason));
            if Verdict::is_unavailable(status) {
                failure.blame = Blame::Service;
            }
            (Call::Failed(Verdict::name(status)), Err(failure))
        }
    }
}
