//! What the masker knows about single bytes and single words of a raw line.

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
            b'/' | b'.' | b'\\' | b'%' | b'&' | b'+' | b'~' | b'^' | b'#' | b'?' | b'!' | b'*' => JOINT,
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

/// The role of `word`, whatever its case. A compound such as `db_password` has the role of its ending.
pub fn role(word: &[u8]) -> Role {
    let mut buffer = [0; 16];
    let tail = &word[word.len().saturating_sub(buffer.len())..];
    buffer[..tail.len()].copy_from_slice(tail);
    buffer.make_ascii_lowercase();
    match &buffer[..tail.len()] {
        b"jan" | b"feb" | b"mar" | b"apr" | b"may" | b"jun" | b"jul" | b"aug" | b"sep" | b"oct" | b"nov" | b"dec"
        | b"mon" | b"tue" | b"wed" | b"thu" | b"fri" | b"sat" | b"sun" => Role::Date,
        b"b" | b"kb" | b"mb" | b"gb" | b"tb" | b"kib" | b"mib" | b"gib" | b"ns" | b"us" | b"ms" | b"s" | b"sec"
        | b"am" | b"pm" => Role::Unit,
        b"utc" | b"gmt" | b"bst" | b"cet" | b"cest" | b"eet" | b"eest" | b"aest" | b"aedt" => Role::Unit,
        [b'e' | b'c' | b'm' | b'p', b's' | b'd', b't'] => Role::Unit,
        b"is" | b"was" | b"to" | b"for" | b"of" | b"as" => Role::Link,
        b"user" => Role::User,
        b"pw" | b"pin" | b"otp" | b"jwt" | b"basic" | b"pass" | b"auth" => Role::Secret,
        [.., b'p', b'a', b's', b's', b'w', b'o', b'r', b'd']
        | [.., b'p', b'a', b's', b's', b'w', b'd']
        | [.., b'p', b'w', b'd']
        | [.., b'_' | b'-', b'p', b'a', b's', b's']
        | [.., b'p', b'h', b'r', b'a', b's', b'e']
        | [.., b's', b'e', b'c', b'r', b'e', b't']
        | [.., b't', b'o', b'k', b'e', b'n']
        | [.., b'k', b'e', b'y']
        | [.., b'b', b'e', b'a', b'r', b'e', b'r']
        | [.., b'c', b'o', b'o', b'k', b'i', b'e']
        | [.., b'd', b'e', b'n', b't', b'i', b'a', b'l']
        | [.., b'd', b'e', b'n', b't', b'i', b'a', b'l', b's']
        | [.., b't', b'h', b'o', b'r', b'i', b'z', b'a', b't', b'i', b'o', b'n'] => Role::Secret,
        b"code" | b"status_code" | b"statuscode" | b"response_code" | b"http.status_code" => Role::Status,
        [.., b's', b't', b'a', b't', b'u', b's'] => Role::Status,
        b"route" | b"endpoint" | [.., b'p', b'a', b't', b'h'] | [.., b'u', b'r', b'i' | b'l'] => Role::Route,
        b"msg" | b"message" | b"log" | b"text" | b"event" | b"action" | b"op" | b"operation" | b"verb" | b"step"
        | b"stage" | b"phase" | b"state" | b"result" | b"outcome" | b"reason" | b"err" | b"error" | b"exception"
        | b"lvl" | b"levelname" | b"severity" | b"logger" | b"component" | b"type" | b"kind" | b"request" => {
            Role::Descriptive
        }
        [.., b'l', b'e', b'v', b'e', b'l'] | [.., b'm', b'e', b't', b'h', b'o', b'd'] => Role::Descriptive,
        _ => Role::Plain,
    }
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
        || class & JOINT != 0 && is_path_or_host(word)
        || class & WIDE != 0 && !str::from_utf8(word).is_ok_and(|it| it.chars().all(is_printed))
        || looks_random(word)
}

fn is_printed(it: char) -> bool {
    // Letters, their accents, and the punctuation of scripts that have no spaces.
    it.is_ascii()
        || it.is_alphabetic()
        || matches!(it, '\u{300}'..='\u{36f}' | '、'..='】' | '，' | '：' | '（' | '）' | '’')
}

fn is_path_or_host(word: &[u8]) -> bool {
    let Some(last) = word.iter().rposition(|&byte| CLASS[usize::from(byte)] & JOINT != 0) else { return false };
    let (before, ending) = (&word[..last], &word[last + 1..]);
    let joined = |by: &[u8]| before.iter().any(|byte| CLASS[usize::from(*byte)] & JOINT != 0 && !by.contains(byte));
    match word[last] {
        // `example.com` and `index.html`, but not `dfs.DataNode`.
        b'.' => ending.len() <= 4 && ending.iter().all(u8::is_ascii_lowercase) || joined(b"."),
        // `I/O` and `read/write` are words.
        b'/' => before.is_empty() || joined(b""),
        _ => true,
    }
}

/// Keys in base 64 change case about every other letter; `CamelCase` names do so once a word.
pub fn looks_random(word: &[u8]) -> bool {
    let humps = || word.windows(2).filter(|it| it[0].is_ascii_lowercase() & it[1].is_ascii_uppercase()).count();
    word.len() > 80 && word.is_ascii() || word.len() >= 12 && humps() * 5 >= word.len()
}
