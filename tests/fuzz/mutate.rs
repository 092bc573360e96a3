//! Seeded damage to a valid sample: to its bytes, to its numbers and, where it is JSON, to its structure.

use std::env;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde_json::{Value, json};

const NUMBERS: [&str; 16] = [
    "0",
    "-1",
    "1",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e308",
    "1e-320",
    "0.5",
    "9999",
    "60",
    "99999999999999999999999999",
];
const WORDS: [&str; 24] = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\0",
    "\"",
    "'",
    "\\",
    ",",
    ";",
    ":",
    "=",
    "/",
    "{",
    "[",
    "é",
    "\u{feff}",
    "\x1b[",
    "NaN",
    "inf",
    "9999-12-31T23:59:59Z",
    "-009999-01-02T01:59:59Z",
    "&a [*a]",
];

/// `usual` mutants of `samples`, times `FUZZ_EFFORT`. `FUZZ_SEED` chooses others.
pub fn mutants(samples: Vec<Vec<u8>>, usual: u64) -> impl Iterator<Item = Vec<u8>> {
    let setting = |name| env::var(name).map_or(1, |value| value.parse().expect(name));
    let mut random = ChaCha8Rng::seed_from_u64(setting("FUZZ_SEED"));
    (0..usual * setting("FUZZ_EFFORT")).map(move |_| {
        let mut bytes = samples.choose(&mut random).unwrap().clone();
        for _ in 0..1 << random.random_range(0..3) {
            match serde_json::from_slice(&bytes) {
                Ok(value) if random.random_ratio(3, 4) => bytes = reshaped(value, &mut random).to_string().into(),
                _ => damage(&mut bytes, &mut random),
            }
        }
        bytes
    })
}

fn damage(bytes: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    // Headers are short, and decide the most.
    let reach = if random.random_ratio(1, 4) { bytes.len().min(256) } else { bytes.len() };
    let start = random.random_range(0..=reach);
    let end = bytes.len().min(start + (1 << random.random_range(0..7)));
    let next =
        |from: usize, is_digit| bytes[from..].iter().take_while(|it| it.is_ascii_digit() != is_digit).count() + from;
    let (range, new) = match random.random_range(0..8) {
        0 => (start..bytes.len(), Vec::new()),
        1 => (start..end, Vec::new()),
        2 => (start..start, bytes[start..end].repeat(1 << random.random_range(0..9))),
        3 => (start..start, WORDS.choose(random).unwrap().as_bytes().into()),
        4 => (start..end, vec![*[0, 0x7f, 0xff].choose(random).unwrap(); end - start]),
        5 => (start..end.min(start + 1), vec![random.random()]),
        _ => (next(start, true)..next(next(start, true), false), NUMBERS.choose(random).unwrap().as_bytes().into()),
    };
    bytes.splice(range, new);
}

fn reshaped(mut whole: Value, random: &mut ChaCha8Rng) -> Value {
    let mut pointers = Vec::new();
    list(&whole, String::new(), &mut pointers);
    let other = whole.pointer(pointers.choose(random).unwrap()).unwrap().clone();
    let part = whole.pointer_mut(pointers.choose(random).unwrap()).unwrap();
    *part = match (part.take(), random.random_range(0..8)) {
        (_, 0) => other,
        (_, 1) => [json!(null), json!([]), json!({}), json!(true)].choose(random).unwrap().clone(),
        (Value::Number(_), _) => serde_json::from_str(NUMBERS.choose(random).unwrap()).unwrap(),
        (Value::String(_), 2 | 3) => json!(WORDS.choose(random)),
        (Value::String(text), _) => {
            let mut bytes = text.into_bytes();
            damage(&mut bytes, random);
            json!(String::from_utf8_lossy(&bytes))
        }
        (Value::Array(items), _) => items.iter().cycle().take(random.random_range(0..100)).cloned().collect(),
        (Value::Object(fields), _) => fields.into_iter().filter(|_| random.random_ratio(4, 5)).collect(),
        (part, _) => json!([part]),
    };
    whole
}

fn list(value: &Value, pointer: String, found: &mut Vec<String>) {
    let fields =
        value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, it)| (index.to_string(), it));
    fields.chain(items).for_each(|(step, part)| list(part, format!("{pointer}/{step}"), found));
    found.push(pointer);
}
