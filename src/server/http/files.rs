//! The files of the console's page, which are built into the program.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("console/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = &files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8": "app.js" "api.js" "dom.js" "tiers.js" "breakers.js" "pauses.js" "subscriptions.js" "suspects.js" "letters.js" "detail.js" "actions.js";
};

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        let path = path.strip_suffix("index.html").unwrap_or(path);
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}
