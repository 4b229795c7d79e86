//! The frames that travel on a connection once both ends are authenticated.
//!
//! A frame is a header and a body. The header holds, in little-endian order, the body's length (four bytes),
//! the kind (two) and the flags (two).

pub const HEADER: usize = 8;
/// The longest message that is accepted. Ranks may differ in their eager limits, so it bounds what any of them can be
/// set to.
pub const LONGEST_MESSAGE: usize = (1 << 20) + 1024;
/// The longest piece of exposed data. Messages can pass between two pieces.
pub const LONGEST_PIECE: usize = 4 << 20;
pub const REQUEST_BODY: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One message of the core.
    Message = 1,
    /// Asks for the start of an exposed region: its key, then a length.
    Request = 2,
    /// The next piece of the oldest request that is still open.
    Piece = 3,
    /// The sender has finished, so the end of its connection is no fault.
    Goodbye = 4,
    /// The sender sends nothing more on this connection, and answers no more requests. The two may connect again.
    Part = 5,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub len: usize,
    /// Whether the sender's kernel may hold later frames until this one is acknowledged.
    pub wants_ack: bool,
}

impl Header {
    pub fn new(kind: Kind, len: usize) -> Header {
        Header { kind, len, wants_ack: false }
    }

    pub fn encode(self) -> [u8; HEADER] {
        (self.len as u64 | (self.kind as u64) << 32 | u64::from(self.wants_ack) << 48).to_le_bytes()
    }

    /// Reads a header. Returns `None` for an unknown kind or flag, or a length that the kind cannot have.
    pub fn decode(bytes: [u8; HEADER]) -> Option<Header> {
        let word = u64::from_le_bytes(bytes);
        let len = word as u32 as usize;
        let flags = word >> 48;
        let kind = match (word >> 32) as u16 {
            1 if len <= LONGEST_MESSAGE => Kind::Message,
            2 if len == REQUEST_BODY => Kind::Request,
            3 if len <= LONGEST_PIECE => Kind::Piece,
            4 if len == 0 => Kind::Goodbye,
            5 if len == 0 => Kind::Part,
            _ => return None,
        };
        (flags <= 1).then_some(Header { kind, len, wants_ack: flags == 1 })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub key: u64,
    pub len: usize,
}

impl Request {
    pub fn encode(self) -> [u8; REQUEST_BODY] {
        (u128::from(self.key) | (self.len as u128) << 64).to_le_bytes()
    }

    pub fn decode(body: [u8; REQUEST_BODY]) -> Request {
        let both = u128::from_le_bytes(body);
        Request { key: both as u64, len: (both >> 64) as usize }
    }
}
