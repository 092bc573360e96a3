//! What the masker knows about single bytes and single words of a raw line.

use std::sync::LazyLock;

use foldhash::HashMap;

/// The byte ends a word.
pub const BREAK: u8 = 1;
/// The byte is a letter.
pub const LETTER: u8 = 2;
/// No word of a message has this byte: it marks a number, an address or a key.
pub const ODD: u8 = 4;
/// The byte is a slash or a dot, as in paths and host names.
pub const JOINT: u8 = 8;
/// The byte is `@`.
pub const AT: u8 = 16;
/// The byte is part of a character outside ASCII.
pub const WIDE: u8 = 32;
/// The byte is a letter that no hexadecimal number has.
pub const NOT_HEX: u8 = 64;
/// The byte is a joint, and no dot.
pub const SIGN: u8 = 128;

/// The flags above, for each byte.
pub static CLASS: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            0..=b' ' | 0x7f | b'=' | b',' | b';' | b':' | b'|' | b'"' | b'\'' | b'`' => BREAK,
            b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' => BREAK,
            b'a'..=b'f' | b'A'..=b'F' => LETTER,
            b'g'..=b'z' | b'G'..=b'Z' => LETTER | NOT_HEX,
            b'0'..=b'9' => ODD,
            b'/' | b'\\' | b'%' | b'&' | b'+' | b'~' | b'^' | b'#' | b'?' | b'!' | b'*' => JOINT | SIGN,
            b'.' => JOINT,
            b'@' => AT | ODD,
            0x80.. => WIDE | LETTER | NOT_HEX,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// What a word says about itself or about what follows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing.
    Plain,
    /// A month or a day of the week.
    Date,
    /// A unit or a time zone, which changes with the number before it.
    Unit,
    /// A secret may follow.
    Secret,
    /// A word such as "is" that leads from the name of a secret to its value.
    Link,
    /// A key whose value says what happened, and so is kept.
    Descriptive,
    /// A key whose value may be an HTTP status.
    Status,
    /// A key whose value may be the path of a request.
    Route,
    /// An account's name may follow.
    User,
}

/// The words of each role. One with a `*` is also the ending of compounds, such as `db_password`.
const ROLES: [(Role, &str); 8] = [
    (Role::Date, "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"),
    (
        Role::Unit,
        "b kb mb gb tb kib mib gib ns us ms s sec am pm \
         utc gmt bst cet cest eet eest aest aedt est edt cst cdt mst mdt pst pdt",
    ),
    (Role::Link, "is was to for of as"),
    (Role::User, "user"),
    (
        Role::Secret,
        "pw pin otp jwt basic pass auth x-auth passcode *password *passwd *pwd *_pass *-pass *phrase *secret *token \
         *key *bearer *cookie *dential *dentials *thorization *-signature",
    ),
    (Role::Status, "code status_code statuscode response_code http.status_code *status"),
    (Role::Route, "route endpoint *path *uri *url"),
    (
        Role::Descriptive,
        "msg message log text event action op operation verb step stage phase state result outcome reason err error \
         exception lvl levelname severity logger component type kind request *level *method",
    ),
];

/// Those words by their [`ending`].
struct Index {
    words: HashMap<u16, Vec<(&'static [u8], Role)>>,
    /// Most words of a log have no role, and this alone tells so.
    has_ending: Box<[bool; 1 << 15]>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index { words: HashMap::default(), has_ending: Box::new([false; _]) };
    for (role, names) in ROLES {
        for name in names.split(' ').map(str::as_bytes) {
            index.words.entry(ending(name)).or_default().push((name, role));
            index.has_ending[usize::from(ending(name))] = true;
        }
    }
    index
});

/// Five bits of each of the last three bytes, which tell letters apart whatever their case.
fn ending(word: &[u8]) -> u16 {
    let bits = |back| word.get(word.len().wrapping_sub(back)).map_or(0, |byte| u16::from(byte & 31));
    bits(3) << 10 | bits(2) << 5 | bits(1)
}

/// The role of `word`, whatever its case.
#[inline(always)]
pub fn role(word: &[u8]) -> Role {
    if INDEX.has_ending[usize::from(ending(word))] { look_up(word) } else { Role::Plain }
}

fn look_up(word: &[u8]) -> Role {
    let is_spelled = |name: &[u8]| word.iter().rev().zip(name.iter().rev()).all(|(a, b)| a.to_ascii_lowercase() == *b);
    let is_named = |name: &[u8]| match name {
        [b'*', end @ ..] => word.len() >= end.len() && is_spelled(end),
        _ => word.len() == name.len() && is_spelled(name),
    };
    INDEX.words[&ending(word)].iter().find(|(name, _)| is_named(name)).map_or(Role::Plain, |&(_, role)| role)
}

/// Whether a key such as `password_hash` or `secretValue` mentions a secret anywhere.
pub fn mentions_secret(key: &[u8]) -> bool {
    let mut last = 0u32;
    key.iter().any(|&byte| {
        last = last << 8 | u32::from(byte | 0x20);
        matches!(&last.to_be_bytes(), b"assw" | b"ecre" | b"oken" | b"cred")
    })
}

/// Whether `word`, after the name of a secret, goes on with the sentence ("token expired") rather than being the secret.
pub fn continues_sentence(word: &[u8]) -> bool {
    const WORDS: &str = "accepted authentication changed check created deleted denied error expired failed failure \
        found from in invalid issued missing not ok refreshed rejected required reset revoked updated valid verified";
    WORDS.split(' ').any(|it| it.as_bytes() == word)
}

/// Whether `word`, whose bytes have the flags `class`, is a value rather than a part of the message.
pub fn is_value(word: &[u8], class: u8) -> bool {
    class & ODD != 0
        || class & NOT_HEX == 0 && word.len() >= 6
        || class & JOINT != 0 && is_path_or_host(word, class)
        || class & WIDE != 0 && !str::from_utf8(word).is_ok_and(|it| it.chars().all(is_printed))
        || looks_random(word)
}

fn is_printed(it: char) -> bool {
    // Letters, their accents, and the punctuation of scripts that have no spaces.
    it.is_ascii()
        || it.is_alphabetic()
        || matches!(it, '\u{300}'..='\u{36f}' | '、'..='】' | '，' | '：' | '（' | '）' | '’')
}

fn is_path_or_host(word: &[u8], class: u8) -> bool {
    let Some(last) = word.iter().rposition(|&byte| CLASS[usize::from(byte)] & JOINT != 0) else { return false };
    let (before, ending) = (&word[..last], &word[last + 1..]);
    let joined = |by: u8| class & by != 0 && before.iter().any(|byte| CLASS[usize::from(*byte)] & by != 0);
    match word[last] {
        // `example.com` and `index.html`, but not `dfs.DataNode`.
        b'.' => ending.len() <= 4 && ending.iter().all(u8::is_ascii_lowercase) || joined(SIGN),
        // `I/O` and `read/write` are words.
        b'/' => before.is_empty() || joined(JOINT),
        _ => true,
    }
}

/// Whether `word`, which `rest` follows, is base 64 with its padding rather than a key with no value.
pub fn is_padded(word: &[u8], rest: &[u8]) -> bool {
    let padding = rest.iter().take_while(|&&byte| byte == b'=').count();
    let is_common = |case: fn(&u8) -> bool| 5 * word.iter().filter(|byte| case(byte)).count() >= word.len();
    rest.get(padding).is_none_or(|byte| b" \"',".contains(byte))
        && (word.len() + padding).is_multiple_of(4)
        && word.len() >= 6
        && is_common(u8::is_ascii_uppercase)
        && is_common(u8::is_ascii_lowercase)
}

/// Where the secret begins in `rest`, if `word` opens `-u name:secret` or SQL's `IDENTIFIED BY 'secret'`.
pub fn leads_to_login<'a>(word: &[u8], rest: &'a [u8]) -> Option<&'a [u8]> {
    match (word, rest) {
        (b"-u" | b"--user", [b' ', login @ ..]) => {
            login.iter().take_while(|&&byte| byte != b' ').any(|&byte| byte == b':').then_some(login)
        }
        (b"IDENTIFIED" | b"identified", [b' ', b'B' | b'b', b'Y' | b'y', b' ', quoted @ ..]) => {
            quoted.first().is_some_and(|byte| b"'\"".contains(byte)).then_some(quoted)
        }
        _ => None,
    }
}

/// Keys in base 64 change case about every other letter; `CamelCase` names do so once a word.
pub fn looks_random(word: &[u8]) -> bool {
    let is_hump = |(a, b): (&u8, &u8)| u32::from(a.is_ascii_lowercase() & b.is_ascii_uppercase());
    let humps = || word.iter().zip(&word[1..]).map(is_hump).sum::<u32>() as usize;
    word.len() > 80 && word.is_ascii() || word.len() >= 12 && humps() * 5 >= word.len()
}
