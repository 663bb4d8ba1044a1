//! What passes between rank 0 and another rank: a byte for the kind, and then the contents.

use std::rc::Rc;

pub const LONGEST: usize = 1 << 30;
const LONGEST_REASON: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// A sign of life.
    Heartbeat,
    /// Asks for a heartbeat at once.
    Ping,
    /// One rank's part of a gather, or from rank 0 all of them.
    Parts(Vec<Vec<u8>>),
    /// The sender's last words: its exit code, and its error, which may be empty.
    Goodbye(u8, String),
}

impl Message {
    pub fn encode(&self) -> Rc<Vec<u8>> {
        Rc::new(match self {
            Self::Heartbeat => vec![b'b'],
            Self::Ping => vec![b'c'],
            Self::Parts(parts) => parts.iter().fold(vec![b'p'], |mut bytes, part| {
                bytes.extend((part.len() as u32).to_le_bytes());
                bytes.extend_from_slice(part);
                bytes
            }),
            Self::Goodbye(code, why) => {
                [&[b'f', *code], &why.as_bytes()[..why.floor_char_boundary(LONGEST_REASON)]].concat()
            }
        })
    }

    /// `None` unless it is a message, with the right number of parts if it has any.
    pub fn decode(bytes: &[u8], count: usize) -> Option<Self> {
        match bytes {
            b"b" => Some(Self::Heartbeat),
            b"c" => Some(Self::Ping),
            [b'p', parts @ ..] => {
                let mut rest = parts;
                let mut next = || {
                    let (length, after) = rest.split_first_chunk()?;
                    let (part, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                    rest = after;
                    Some(part.to_vec())
                };
                let parts = (0..count).map(|_| next()).collect::<Option<_>>()?;
                rest.is_empty().then_some(Self::Parts(parts))
            }
            [b'f', code, why @ ..] if why.len() <= LONGEST_REASON => {
                Some(Self::Goodbye(*code, String::from_utf8_lossy(why).into_owned()))
            }
            _ => None,
        }
    }
}
