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
    "text/css; charset=utf-8":
        "style/base.css" "style/cards.css" "style/controls.css" "style/dialogs.css" "style/frame.css"
        "style/letters.css" "style/overview.css" "style/timeline.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8":
        "app.js" "frame.js"
        "kit/address.js" "kit/clock.js" "kit/dialog.js" "kit/dom.js" "kit/feed.js" "kit/forms.js"
        "kit/outcomes.js" "kit/parts.js" "kit/words.js"
        "server/api.js" "server/http.js" "server/overview.js" "server/session.js" "server/token.js"

        "actions/editor.js" "actions/holds.js" "actions/letter.js" "actions/note.js" "actions/redrives.js"
        "actions/resolve.js" "actions/timers.js"
        "pages/drawing.js" "pages/filter.js" "pages/holds.js" "pages/index.js" "pages/letter.js"
        "pages/letters.js" "pages/mistakes.js" "pages/overview.js" "pages/reasons.js" "pages/record.js"
        "pages/redrive.js" "pages/redrives.js" "pages/search.js" "pages/subscriptions.js" "pages/tiers.js"
        "pages/timeline.js" "pages/timers.js";
};

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        let path = path.strip_suffix("index.html").unwrap_or(path);
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}
