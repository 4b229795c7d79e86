//! What any messages from a peer must leave true of a window.

use std::rc::Rc;

use weft_protocol::ActiveHeader;
use weft_transport::SharedMemory;

use super::host::{HEADER, Host};
use super::place::{Chunk, Chunks};
use super::service::{Answer, Exposed, Outstanding, Service};
use super::wire::{Request, Scope};
use crate::Span;

const NAME: u64 = 7;
const PART: usize = 64;

/// Checks that only the window and the buffers of fetches change, and a refused request changes nothing.
pub fn window_messages<'a>(messages: impl Iterator<Item = &'a [u8]>) {
    let memory = Span::zeroed(9 * PART);
    let [first, adjacent, apart, fetched] =
        [1, 3, 5, 7].map(|part| memory.slice(part * PART..(part + 1) * PART));
    let chunk = |start, handle: &Span| Chunk { start, len: PART, handle: handle.clone() };
    let chunks =
        Chunks::from_iter([chunk(0, &first), chunk(PART, &adjacent), chunk(3 * PART, &apart)]).into();
    let host = Host::new(SharedMemory::alone(HEADER).unwrap(), 0, 1);
    let mut service = Service::default();
    service.exposed.insert(NAME, Rc::new(Exposed { chunks, host }));
    let outstanding = |into| Outstanding { into, refused: Rc::default(), _batch: Rc::default() };
    service.outstanding.insert(0, [Span::EMPTY, fetched.clone(), Span::EMPTY].map(outstanding).into());

    for message in messages {
        let before = memory.to_vec();
        // A first byte that is no request's scope makes the message an answer, of that kind less one.
        if let Some(([kind, .., count], data)) = message.split_first_chunk::<8>()
            && usize::from(*kind) >= Scope::ALL.len()
        {
            let header = ActiveHeader { kind: u32::from(*kind) - 1, word: (*count).into() };
            match service.take_answer(0, header, data) {
                Some(()) => continue,
                None => break,
            }
        }
        let Some(answer) = service.serve(NAME, message) else { break };
        let (request, operand) = Request::read(message).unwrap();
        match answer {
            Answer::Refused => assert_eq!(memory.to_vec(), before),
            Answer::Fetched(old) => assert_eq!(Some(old.len()), request.bytes()),
            Answer::Done => assert!(!request.fetches),
        }
        let mut written = vec![0; message.len()];
        request.write(&mut written).copy_from_slice(operand);
        // The first word has several spellings.
        assert_eq!((written[0], &written[8..]), (message[0], &message[8..]));
    }
    [first, adjacent, apart, fetched].iter().for_each(|part| part.write(0, &[0; PART]));
    assert_eq!(memory.to_vec(), [0; 9 * PART]);
}
