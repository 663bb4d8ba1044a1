//! Messages over a TCP stream that never blocks. Each has its length before it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use serde::Serialize;

/// One sender must not keep the others from being heard.
const READS_PER_TURN: usize = 64;

/// Cuts a stream of bytes into messages. It holds only what has really come, whatever length is announced.
#[derive(Default)]
struct Inbox(Vec<u8>);

impl Inbox {
    fn extend(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn announced(&self) -> Option<(usize, &[u8])> {
        self.0.split_first_chunk().map(|(length, rest)| (u32::from_le_bytes(*length) as usize, rest))
    }

    fn next(&mut self, longest: usize) -> io::Result<Option<Vec<u8>>> {
        let Some((length, rest)) = self.announced() else { return Ok(None) };
        if length > longest {
            return Err(ErrorKind::InvalidData.into());
        }
        let message = rest.get(..length).map(<[u8]>::to_vec);
        Ok(message.inspect(|_| drop(self.0.drain(..4 + length))))
    }
}

pub struct Connection {
    stream: TcpStream,
    inbox: Inbox,
    outbox: VecDeque<Arc<Vec<u8>>>,
    /// Of the first message in the outbox, its length included.
    sent: usize,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, inbox: Inbox::default(), outbox: VecDeque::new(), sent: 0 })
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.stream, if self.is_flushed() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })
    }

    /// Whether a message has been read from the stream already, so that polling would not show it.
    pub fn holds_message(&self) -> bool {
        self.inbox.announced().is_some_and(|(length, rest)| length <= rest.len())
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn send(&mut self, message: Arc<Vec<u8>>) {
        self.outbox.push_back(message);
        self.flush();
    }

    pub fn send_json(&mut self, value: &impl Serialize) {
        self.send(Arc::new(serde_json::to_vec(value).unwrap_or_default()));
    }

    pub fn flush(&mut self) {
        while let Some(message) = self.outbox.front() {
            let length = (message.len() as u32).to_le_bytes();
            let unsent = [&length[self.sent.min(4)..], &message[self.sent.saturating_sub(4)..]].map(IoSlice::new);
            match self.stream.write_vectored(&unsent) {
                Ok(count) if self.sent + count < 4 + message.len() => self.sent += count,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
                // A broken connection shows when it is read, after the last words that came over it.
                Ok(_) | Err(_) => (self.sent, _) = (0, self.outbox.pop_front()),
            }
        }
    }

    /// The next whole message, if one has come. An error ends the connection.
    pub fn receive(&mut self, longest: usize) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = [0; 1 << 14];
        for _ in 0..READS_PER_TURN {
            if let Some(message) = self.inbox.next(longest)? {
                return Ok(Some(message));
            }
            match self.stream.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.inbox.extend(&chunk[..count]),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => return Err(error),
            }
        }
        self.inbox.next(longest)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::sys::ranks::tests::seeded())]

        #[test]
        fn messages_come_out_whole_however_the_stream_is_cut(sent in vec(vec(any::<u8>(), 0..40), 0..6), cut in 1..50usize) {
            let stream = sent.iter().flat_map(|message| [&(message.len() as u32).to_le_bytes()[..], message].concat());
            let (mut inbox, mut received) = (Inbox::default(), Vec::new());
            for bytes in stream.collect::<Vec<u8>>().chunks(cut) {
                inbox.extend(bytes);
                received.extend(std::iter::from_fn(|| inbox.next(40).unwrap()));
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn no_stream_makes_it_hold_more_than_the_longest_message(chunks in vec(vec(prop_oneof![Just(0), any::<u8>()], 0..30), 0..20)) {
            let mut inbox = Inbox::default();
            for bytes in chunks {
                inbox.extend(&bytes);
                let Ok(_) = std::iter::from_fn(|| inbox.next(100).transpose()).collect::<io::Result<Vec<_>>>() else { break };
                prop_assert!(inbox.0.len() < 4 + 100);
            }
        }
    }
}
