//! Posts a record to a service, and reads the answer. The URL comes from the file alone.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http::header::RETRY_AFTER;
use reqwest::{Certificate, Client, Identity, Response, redirect};
use url::Url;

use super::standing::Call;
use crate::client::Failure;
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
    client: Client,
    url: Url,
    service: Service,
    timeout: Duration,
}

impl Caller {
    pub fn new(Subscription { service, timeout, .. }: &Subscription) -> anyhow::Result<Caller> {
        let read = |path: &Path| {
            read_limited(path, MAX_PEM_BYTES).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut client = Client::builder()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .http1_only()
            .user_agent(concat!("retry-router/", env!("CARGO_PKG_VERSION")))
            // It ends first, so that a service that cannot be reached is told from a slow one.
            .connect_timeout(CONNECT_TIMEOUT.min(*timeout * 9 / 10))
            .pool_idle_timeout(IDLE_CONNECTION);
        if let Some(ca) = &service.ca {
            let roots = Certificate::from_pem_bundle(&read(ca)?).ok().filter(|roots| !roots.is_empty());
            client = client.tls_certs_only(
                roots.with_context(|| format!("{} has no certificate in PEM", ca.display()))?,
            );
        }
        if let Some([cert, key]) = &service.identity {
            let identity = Identity::from_pkcs8_pem(&read(cert)?, &read(key)?).with_context(|| {
                format!(
                    "{} and {} are not a certificate and its PKCS #8 key, in PEM",
                    cert.display(),
                    key.display()
                )
            })?;
            client = client.identity(identity);
        }
        Ok(Caller {
            client: client.build().context("cannot set up TLS")?,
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
        let body = read.record.value().unwrap_or_default().to_vec();
        let request = self.client.post(self.url.clone()).headers(headers).body(body);
        let (cause, unreached) = match tokio::time::timeout(self.timeout, request.send()).await {
            Ok(Ok(answer)) => return judge(answer, max_delay).await,
            // The outer errors say little, and have the URL in them.
            Ok(Err(error)) if error.is_connect() => (format!("cannot connect: {}", root_cause(error)), true),
            Ok(Err(error)) => (format!("the call broke off: {}", root_cause(error)), false),
            Err(_) => (format!("timeout: no answer in {}", whole_units(self.timeout)), false),
        };
        let mut failure = Failure::retry(&cause);
        failure.unreached = unreached;
        (Call::Failed(cause), Err(failure))
    }
}

async fn judge(mut answer: Response, max_delay: Duration) -> (Call, Result<(), Failure>) {
    let mut body = Vec::new();
    // A connection is used again only if its answer was read to the end.
    let read = async {
        while body.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    tokio::time::timeout(BODY_TIMEOUT, read).await.ok();
    let (status, retry_after) = (answer.status(), answer.headers().get(RETRY_AFTER).map(|it| it.as_bytes()));
    match Verdict::of(status, retry_after, &body, max_delay, clock::wall()) {
        Verdict::Done => (Call::Done, Ok(())),
        Verdict::Rejected { reason } => (Call::Rejected, Err(Failure::reject(reason))),
        Verdict::Failed { reason, delay } => {
            let failure =
                delay.map_or_else(|| Failure::retry(&reason), |it| Failure::retry_after(it, &reason));
            (Call::Failed(Verdict::name(status)), Err(failure))
        }
    }
}

fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}
