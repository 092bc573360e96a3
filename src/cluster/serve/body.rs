//! Reads the body of a request, or refuses it for its size, its depth or its slowness.

use std::{pin::pin, time::Duration};

use bytes::{Buf, Bytes};
use futures::{Stream, StreamExt, TryFutureExt};
use http::StatusCode;
use warp::{Filter, Rejection};

use super::{Refusal, room::Room};

/// A review holds an object twice, and the API server takes 3 MiB for one.
const LIMIT: usize = 16 << 20;
/// The API server takes objects 10,000 deep. With a lower limit, one could be made to fail a webhook that fails open.
const DEPTH: usize = 10_100;
const PATIENCE: Duration = Duration::from_secs(10);

static ROOM: Room = Room::new(64 << 20);

/// The JSON body of a POST. Put it after the check of who calls, so that a stranger's is never read.
pub fn body() -> impl Filter<Extract = (Bytes,), Error = Rejection> + Copy {
    let length = warp::header::optional("content-length");
    warp::post()
        .and(length)
        .and(warp::body::stream())
        .and_then(|length, chunks| read(length, chunks).map_err(Rejection::from))
}

async fn read<E>(length: Option<usize>, chunks: impl Stream<Item = Result<impl Buf, E>>) -> Result<Bytes, Refusal> {
    let length = length.ok_or_else(|| Refusal(StatusCode::LENGTH_REQUIRED, "a Content-Length is required".into()))?;
    if length > LIMIT {
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", LIMIT >> 20)));
    }
    let late = |_| Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took over {} s", PATIENCE.as_secs()));
    let body = tokio::time::timeout(PATIENCE, gather(length, chunks)).await.map_err(late)??;
    if is_deeper(&body, DEPTH) {
        return Err(Refusal(StatusCode::BAD_REQUEST, format!("the body is nested deeper than {DEPTH} levels")));
    }
    Ok(body)
}

async fn gather<E>(length: usize, chunks: impl Stream<Item = Result<impl Buf, E>>) -> Result<Bytes, Refusal> {
    let full = || Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many bodies are being received; try again".into());
    let (mut chunks, arrival) = (pin!(chunks), ROOM.expect(length));
    while let Some(chunk) = chunks.next().await {
        let mut chunk = chunk.map_err(|_| Refusal(StatusCode::BAD_REQUEST, "the body broke off".into()))?;
        arrival.add(&chunk.copy_to_bytes(chunk.remaining())).ok_or_else(full)?;
    }
    arrival.finish().ok_or_else(full)
}

fn is_deeper(json: &[u8], limit: usize) -> bool {
    if json.len() <= limit || memchr::memchr_iter(b'{', json).count() + memchr::memchr_iter(b'[', json).count() <= limit
    {
        return false;
    }
    let (mut rest, mut depth) = (json, 0_usize);
    while let Some((byte, after)) = rest.split_first().filter(|_| depth <= limit) {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > limit
}

/// What follows the string in which `rest` begins.
fn after_string(mut rest: &[u8]) -> &[u8] {
    loop {
        match memchr::memchr2(b'"', b'\\', rest).map(|found| &rest[found..]) {
            Some([b'"', after @ ..]) => return after,
            Some([_, _, after @ ..]) => rest = after,
            _ => return &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    async fn status(length: Option<usize>, body: &str) -> StatusCode {
        let chunks = stream::iter(body.as_bytes().chunks(1000).map(Ok::<_, ()>));
        read(length, chunks).await.map_or_else(
            |refusal| refusal.0,
            |read| {
                assert_eq!(read, body);
                StatusCode::OK
            },
        )
    }

    #[tokio::test]
    async fn a_body_is_refused_just_past_each_limit() {
        for (depth, expected) in [(DEPTH, StatusCode::OK), (DEPTH + 1, StatusCode::BAD_REQUEST)] {
            assert_eq!(status(Some(2 * depth), &("[".repeat(depth) + &"]".repeat(depth))).await, expected);
        }
        assert_eq!(status(Some(LIMIT), &" ".repeat(LIMIT)).await, StatusCode::OK);
        assert_eq!(status(Some(LIMIT + 1), "").await, StatusCode::PAYLOAD_TOO_LARGE);
        assert_eq!(status(None, "{}").await, StatusCode::LENGTH_REQUIRED);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn brackets_in_strings_are_no_depth(texts in prop::collection::vec(r#"[\[\]{}"\\a]{0,8}"#, 1..8)) {
            let nest = |inner: Value, text: &String| json!([text, {text: inner}, text]);
            let json = texts.iter().fold(Value::Null, nest).to_string();
            prop_assert!(is_deeper(json.as_bytes(), 2 * texts.len() - 1));
            prop_assert!(!is_deeper(json.as_bytes(), 2 * texts.len()));
        }
    }
}
