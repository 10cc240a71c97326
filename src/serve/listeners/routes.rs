//! `POST /mutate` and `POST /validate`.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderMap, StatusCode, header};

use super::body::{BodyRefusal, Budget, Received};
use crate::model::admission::Stage;
use crate::model::admission::answer::{Answer, Decision};
use crate::serve::webhook::{Webhook, response, review};

struct Shared {
    webhook: Webhook,
    budget: Budget,
}

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/mutate", post(|shared, request| handle(Stage::Mutate, shared, request)))
        .route("/validate", post(|shared, request| handle(Stage::Validate, shared, request)))
        .with_state(Arc::new(Shared { webhook, budget: Budget::new() }))
}

async fn handle(stage: Stage, State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let body = shared.budget.read(body).await;
    let parsed = match body.refusal {
        Some(BodyRefusal::TooLarge) => Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over 32 MiB".to_owned())),
        Some(BodyRefusal::TooIntricate) => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, "the JSON has too many values, or is nested too deeply".to_owned()))
        }
        Some(BodyRefusal::Busy) => Err((StatusCode::SERVICE_UNAVAILABLE, "too many large reviews at once".to_owned())),
        Some(BodyRefusal::TooSlow) => Err((StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned())),
        Some(BodyRefusal::CutShort) => Err((StatusCode::BAD_REQUEST, "the body is cut short".to_owned())),
        None if !is_json(&head.headers) => {
            Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "the content type must be application/json".to_owned()))
        }
        None => review::Request::parse(&body.bytes).map_err(|cause| (StatusCode::BAD_REQUEST, cause)),
    };
    let (kind, decision, response) = match parsed {
        Ok(request) => {
            let answer = shared.webhook.answer(stage, &request).await;
            (request.kind(), answer.decision, respond(StatusCode::OK, &answer, &request.uid))
        }
        Err((status, cause)) => {
            let (decision, response) = refuse(status, &cause, &body);
            (None, decision, response)
        }
    };
    shared.webhook.metrics.decided(stage.into(), kind, decision.into(), started.elapsed());
    response
}

/// Answers a review that could not be read, with its UID where that can be found.
fn refuse(status: StatusCode, cause: &str, body: &Received) -> (Decision, Response) {
    tracing::debug!(cause, "cannot read a review");
    // A real API server can meet our limits, and they must not fail its request under `failurePolicy: Fail`.
    let our_limit = body.refusal.is_some_and(BodyRefusal::is_our_limit);
    let decision = if our_limit { Decision::Unchecked } else { Decision::Invalid };
    let response = match review::salvage_uid(&body.bytes) {
        Some(uid) => {
            respond(if our_limit { StatusCode::OK } else { status }, &Answer::unchecked(decision, cause), &uid)
        }
        None => (status, format!("{cause}\n")).into_response(),
    };
    (decision, response)
}

fn respond(status: StatusCode, answer: &Answer, uid: &str) -> Response {
    let content_type = http::HeaderValue::from_static("application/json");
    (status, [(header::CONTENT_TYPE, content_type)], axum::body::Body::from(response::encode(answer, uid)))
        .into_response()
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case("application/json"))
}
