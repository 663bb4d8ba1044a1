//! What passes between rank 0 and another rank: a byte for the kind, and then the contents.

use std::sync::Arc;

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

pub const LONGEST: usize = 1 << 30;
const LONGEST_REASON: usize = 4096;
/// A longer part is compressed. The longest is the description of all hosts, which are nearly alike.
const LONGEST_PLAIN: usize = 1 << 13;
const COMPRESSION_LEVEL: u8 = 3;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// A sign of life.
    Heartbeat,
    /// Asks for a `Pong` at once. It has the time of its host.
    Ping(f64),
    /// The time that the `Ping` had, and the common time.
    Pong([f64; 2]),
    /// One rank's part of an exchange, or rank 0's answer.
    Part(Vec<u8>),
    /// The sender's last words: its exit code, and its error, which may be empty.
    Goodbye(u8, String),
}

impl Message {
    pub fn encode(&self) -> Arc<Vec<u8>> {
        Arc::new(match self {
            Self::Heartbeat => vec![b'b'],
            Self::Ping(time) => [b"c", &time.to_le_bytes()[..]].concat(),
            Self::Pong(times) => [b"d", times.map(f64::to_le_bytes).as_flattened()].concat(),
            Self::Part(part) if part.len() <= LONGEST_PLAIN => [b"p", &part[..]].concat(),
            Self::Part(part) => [b"z", &compress_to_vec(part, COMPRESSION_LEVEL)[..]].concat(),
            Self::Goodbye(code, why) => {
                [&[b'f', *code], &why.as_bytes()[..why.floor_char_boundary(LONGEST_REASON)]].concat()
            }
        })
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let time = |bytes: &[u8]| bytes.try_into().ok().map(f64::from_le_bytes);
        match bytes {
            b"b" => Some(Self::Heartbeat),
            [b'c', asked @ ..] => time(asked).map(Self::Ping),
            [b'd', times @ ..] => Some(Self::Pong([time(times.get(..8)?)?, time(&times[8..])?])),
            [b'p', part @ ..] => Some(Self::Part(part.to_vec())),
            [b'z', part @ ..] => decompress_to_vec_with_limit(part, LONGEST).ok().map(Self::Part),
            [b'f', code, why @ ..] if why.len() <= LONGEST_REASON => {
                Some(Self::Goodbye(*code, String::from_utf8_lossy(why).into_owned()))
            }
            _ => None,
        }
    }
}
