use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Ways to log a secret, which goes at `{}`.
pub const LEAKS: &[&str] = &[
    "login user=bob password={} ok",
    "login pw={}&next=/home",
    "level=info msg=\"login\" anything=\"my {} phrase\" ok",
    "password = {}",
    "DB_PASSWORD: {}",
    "S3_SECRET_VALUE: {}",
    "password_hash: {}",
    r#"{"user":"bob","password":"{}","level":"info"}"#,
    r#"{"msg":"retry x=1","api_key": "one \" {}"}"#,
    r#"{"msg":"body {\"passwd\":\"a {}\"}"}"#,
    r#"{"msg":"sent\npassword: {}"}"#,
    r#"{"tokens":["first","{}"],"credentials":{"value":"{}"}}"#,
    "{'secret': '{}', :key => '{}'}",
    "Config{User:bob Password:{}}",
    "<password>{}</password>",
    "connecting to postgres://bob:{}@db/shop",
    "connecting to redis://:p,{}@cache",
    "dsn bob:{},x@tcp(db)/shop",
    "fetching https://example.com/hook/{}",
    r#"10.0.0.1 - {} [02/Jan/2027:10:00:00 +0000] "GET /login?token={} HTTP/1.1" 200 5 "http://x/?k={}" "{}""#,
    "GET /reset-token/{} 200",
    "redirect to /login?{}",
    "the password is {}",
    "the Password for bob is correct horse {}",
    "token was set to {}",
    "wrong password '{}' for bob",
    "using API key {}",
    "running mysql --password {} shop",
    "running curl -u bob:{} upstream",
    "CREATE USER bob IDENTIFIED BY '{}'",
    "X-Auth: {}",
    "X-Hub-Signature: {}",
    "Authorization: Bearer {}",
    "sent header Bearer {} upstream",
    "Authorization Basic {}",
    "Cookie: theme=dark; sid={}",
    "mail sent to {}@example.com",
    "mail from Bob <bob.{}+tag@mail.example>",
    "\x1b[36mpassword\x1b[0m={}",
    "key material ghp_{}16C7e42F292c6912E7710c838347Ae178B4a",
];

fn shape(line: impl AsRef<[u8]>) -> String {
    Masker::default().shape(Line::Text(line.as_ref())).unwrap().into()
}

fn templates(shapes: &[String]) -> Vec<String> {
    mine(shapes.iter().map(String::as_str)).into_iter().map(|template| template.shape).collect()
}

#[test]
fn masking_keeps_the_message_and_drops_the_values() {
    for (line, expected) in [
        (
            r#"::1 - - [02/Jan/2027:10:00:00 +0000] "GET /api/users/42?x=1 HTTP/1.1" 404 9 "-" "curl/8""#,
            "GET /api/users/* 404",
        ),
        (
            "Jan  2 10:00:00 north sshd[7]: Accepted publickey for bob from 10.0.0.1",
            "* sshd * Accepted publickey for * from *",
        ),
        ("I0102 10:00:00.123456       1 sync.go:41] \"Pod synced\" pod=\"shop/web\"", "* Pod synced pod=*"),
        (
            r#"{"ts":1.5,"level":"warn","msg":"slow query","ms":31,"status":503}"#,
            "ts=* level=warn msg=slow query ms=* status=503",
        ),
        ("method=POST path=/cart/7 status=201 took=3ms", "method=POST path=/cart/* status=201 took=*"),
        ("\x1b[1;32mINFO\x1b[0m wrote 5.2 KB to /var/db, peers 1 2 3\r", "INFO wrote * to * peers *"),
        ("    at com.shop.Cart.add(Cart.java:12)", "at *"),
        ("Größe überschritten \u{202e}x", "Größe überschritten *"),
        ("decoded YWRtaWabcdE= and cGFzcwabcd== for hostAddress=", "decoded * and * for hostAddress=*"),
        ("-----", "*"),
    ] {
        assert_eq!(token::display(&shape(line)), expected);
    }
}

#[test]
fn promise_8_no_planted_secret_survives_masking() {
    for secret in ["swordfish", "Sword-Fish", "sword!fish", "sword,fish", "swordfish7"] {
        for line in LEAKS.iter().filter(|line| !(secret.contains(',') && line.starts_with("mail"))) {
            let shape = shape(line.replace("{}", secret)).to_lowercase();
            assert!(!shape.contains("fish"), "{line}: {shape}");
        }
    }
}

#[test]
fn many_different_words_are_a_value_and_a_few_are_different_messages() {
    let names = ["ann", "bob", "cy", "di", "eve"].map(|name| format!("* INFO greeted {name} warmly"));
    assert_eq!(templates(&names), ["* INFO greeted * warmly"]);
    assert_eq!(templates(&names[..3]), names[..3]);
}

#[test]
fn a_word_is_a_value_where_masking_found_one_in_a_like_line() {
    let shapes = ["*", "localhost"].map(|host| format!("opened connection to {host}"));
    assert_eq!(templates(&shapes), ["opened connection to *"]);
}

#[test]
fn a_pattern_does_not_explain_a_line_that_is_mostly_new() {
    let vocabulary = Vocabulary::from(vec!["job * done * *".to_owned()]);
    assert_eq!(["job backup done * *", "job wipe done by root"].map(|shape| vocabulary.find(shape)), [Some(0), None]);
}

#[test]
fn statuses_and_signs_of_trouble_are_never_values() {
    let shapes = ["200", "201", "204", "302", "404", "failed"].map(|outcome| format!("call of upstream {outcome}"));
    assert_eq!(templates(&shapes), shapes);
}

#[test]
fn a_vocabulary_tells_frequent_routes_apart_and_knows_a_new_name() {
    let mut shapes = ["a", "b", "c", "d", "e"].map(|route| (format!("GET /{route} 200"), 50)).to_vec();
    shapes.extend(["ann", "bob", "cy", "di", "eve"].map(|name| (format!("GET /people /{name} 200"), 1)));
    let vocabulary = Vocabulary::learn(&shapes.iter().map(|(shape, lines)| (&**shape, *lines)).collect::<Vec<_>>());
    let event = |shape| vocabulary.find(shape).map(|event| vocabulary.shape(event));
    assert_eq!(event("GET /b 200"), Some("GET /b 200"));
    assert_eq!(event("GET /people /zoe 200"), Some("GET /people /* 200"));
    assert_eq!([event("GET /admin 200"), event("GET /people /zoe 404")], [None, None]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_line_has_a_short_printable_shape(
        pieces in prop::collection::vec(prop_oneof![
            "GET |/|HTTP/1.1|200|password| is |@|://|[ =:\"'\\\\\\[{,\x1b]|é|[a-z]{1,40}".prop_map(String::into_bytes),
            prop::collection::vec(any::<u8>(), 1),
        ], 0..80)
    ) {
        if let Some(shape) = Masker::default().shape(Line::Text(&pieces.concat())) {
            prop_assert!(shape.len() <= MAX_SHAPE && !shape.contains(char::is_control), "{shape:?}");
            prop_assert!(!shape.split(' ').any(str::is_empty), "{shape:?}");
        }
    }

    #[test]
    fn a_vocabulary_knows_every_shape_that_it_was_learned_from(
        shapes in prop::collection::btree_map("(GET /[a-h] )?(up |\\* |now ){0,4}[a-h*]( [a-k])?", 1..20u64, 1..60)
    ) {
        let vocabulary = Vocabulary::learn(&shapes.iter().map(|(shape, lines)| (&**shape, *lines)).collect::<Vec<_>>());
        for shape in shapes.keys() {
            prop_assert!(vocabulary.find(shape).is_some(), "{shape}");
        }
    }
}
