//! One reliable connection, and the messages on it. The side that follows echoes every message that is not part of a
//! stream, so only the side that leads has a plan.

use std::io;
use std::time::{Duration, Instant};

use ibverbs::{CompletionQueue, Gid, MemoryRegion, ProtectionDomain, QueuePair, QueuePairEndpoint};
use ibverbs::{ibv_qp_type, ibv_wc, ibv_wc_status};

pub const SHORT: usize = 1;
pub const LONG: usize = 1 << 20;
/// The lengths of a message that is not echoed, and of the last one.
const STREAMED: usize = LONG - 1;
const LAST: usize = 2;
const STREAM: usize = 8;
/// The requests that each side of the queue pair holds.
const DEPTH: u32 = 16;
pub const COMPLETIONS: i32 = 2 * DEPTH as i32;
const SEND: u64 = 0;
const RECEIVE: u64 = 1;

/// Each of the adapter's seven tries lasts 4.096 µs times two to this power, which is half a second.
const TRY_EXPONENT: u8 = 17;
const SILENCE: Duration = Duration::from_secs(30);
const BATCH: Duration = Duration::from_millis(5);
const BATCHES: usize = 3;

/// One-way times in seconds, and bytes per second.
pub struct Figures {
    pub latency: f64,
    pub long_latency: f64,
    pub bandwidth: f64,
}

pub struct Link<'a> {
    /// It comes before the memory, so that it is destroyed first.
    pair: QueuePair<'a>,
    queue: &'a CompletionQueue<'a>,
    outgoing: MemoryRegion<u8>,
    /// Every message arrives here. Only one that is echoed is read, and nothing follows that until its echo.
    incoming: MemoryRegion<u8>,
    unfinished_sends: u32,
    pub bytes_sent: usize,
}

pub fn cannot(what: &str) -> impl Fn(io::Error) -> String {
    move |cause| format!("cannot {what}: {cause}")
}

fn show(address: QueuePairEndpoint) -> String {
    let gid = address.gid.map(|gid| u128::from(gid.subnet_prefix()) << 64 | u128::from(gid.interface_id()));
    format!("{} {} {}", address.num, address.lid, gid.map(|gid| gid.to_string()).unwrap_or_default())
}

fn parse(text: &str) -> Option<QueuePairEndpoint> {
    let mut words = text.split(' ');
    let (num, lid) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let gid = words.next()?.parse().ok().map(|number: u128| {
        let mut gid = Gid::default();
        gid.as_mut().raw = number.to_be_bytes();
        gid
    });
    Some(QueuePairEndpoint { num, lid, gid })
}

impl<'a> Link<'a> {
    /// Connects to the other side, whose address `swap` gives in return for this one's.
    pub fn connect(
        domain: &'a ProtectionDomain,
        queue: &'a CompletionQueue,
        gid_index: Option<u32>,
        swap: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<Link<'a>, String> {
        let register =
            || domain.allocate(LONG).map_err(cannot("register 2 MiB, which `ulimit -l` must allow"));
        let (outgoing, incoming) = (register()?, register()?);
        let mut builder = domain.create_qp(queue, queue, ibv_qp_type::IBV_QPT_RC);
        builder.set_max_send_wr(DEPTH).set_max_recv_wr(DEPTH).set_timeout(TRY_EXPONENT).set_rnr_retry(7);
        if let Some(index) = gid_index {
            builder.set_gid_index(index);
        }
        let prepared = builder.build().map_err(cannot("create a queue pair"))?;
        let theirs =
            parse(&swap(&show(prepared.endpoint()))?).ok_or("the other probe's address is malformed")?;
        let pair = prepared.handshake(theirs).map_err(cannot("connect a queue pair"))?;
        let mut link = Link { pair, queue, outgoing, incoming, unfinished_sends: 0, bytes_sent: 0 };
        (0..DEPTH).try_for_each(|_| link.post_receive())?;
        Ok(link)
    }

    fn post_receive(&mut self) -> Result<(), String> {
        // SAFETY: The memory outlives the queue pair, and is read only while no message can arrive.
        unsafe { self.pair.post_receive(&mut self.incoming, .., RECEIVE) }.map_err(cannot("post a receive"))
    }

    fn send(&mut self, len: usize, is_echo: bool) -> Result<(), String> {
        self.unfinished_sends += 1;
        self.bytes_sent += len;
        let memory = if is_echo { &mut self.incoming } else { &mut self.outgoing };
        // SAFETY: The memory outlives the queue pair, and changes only once the other side has answered this message.
        unsafe { self.pair.post_send(memory, ..len, SEND) }.map_err(cannot("post a send"))
    }

    /// Waits for the next completion, and returns the message's length if it is of a receive.
    fn complete(&mut self) -> Result<Option<usize>, String> {
        let start = Instant::now();
        let mut room = [ibv_wc::default()];
        while self.queue.poll(&mut room).map_err(cannot("poll"))?.is_empty() {
            if start.elapsed() > SILENCE {
                return Err(format!("nothing has come for {SILENCE:?}"));
            }
        }
        let [completion] = room;
        match completion.error() {
            Some((ibv_wc_status::IBV_WC_RETRY_EXC_ERR, _)) => {
                Err("no packet was acknowledged; check the cables, the switches and both ports' MTU".into())
            }
            Some((status, vendor)) => {
                Err(format!("a request ended with status {status}, vendor error {vendor:#x}"))
            }
            None if completion.wr_id() == SEND => {
                self.unfinished_sends -= 1;
                Ok(None)
            }
            None => self.post_receive().map(|()| Some(completion.len())),
        }
    }

    fn round_trip(&mut self, len: usize) -> Result<(), String> {
        self.send(len, false)?;
        let mut echo = None;
        while echo.is_none() || self.unfinished_sends > 0 {
            echo = self.complete()?.or(echo);
        }
        if echo == Some(len) { Ok(()) } else { Err(format!("the echo of {len} bytes has another length")) }
    }

    fn stream(&mut self) -> Result<(), String> {
        (0..STREAM).try_for_each(|_| self.send(STREAMED, false))?;
        self.round_trip(SHORT)
    }

    /// Returns the seconds of one step, in the best of a few batches.
    fn time(&mut self, step: impl Fn(&mut Self) -> Result<(), String>) -> Result<f64, String> {
        let mut best = f64::INFINITY;
        for _ in 0..BATCHES {
            let (start, mut steps) = (Instant::now(), 0.0);
            while start.elapsed() < BATCH || steps == 0.0 {
                step(self)?;
                steps += 1.0;
            }
            best = best.min(start.elapsed().as_secs_f64() / steps);
        }
        Ok(best)
    }

    /// Checks that data crosses both ways unchanged, and measures the link.
    pub fn lead(&mut self) -> Result<Figures, String> {
        self.outgoing.iter_mut().enumerate().for_each(|(place, byte)| *byte = (place % 251) as u8 + 1);
        self.round_trip(LONG)?;
        if let Some(place) =
            self.outgoing.iter().zip(self.incoming.iter()).position(|(out, back)| out != back)
        {
            return Err(format!("byte {place} of {LONG} came back changed"));
        }
        let figures = Figures {
            latency: self.time(|link| link.round_trip(SHORT))? / 2.0,
            long_latency: self.time(|link| link.round_trip(LONG))? / 2.0,
            bandwidth: (STREAM * STREAMED) as f64 / self.time(Link::stream)?,
        };
        self.round_trip(LAST).map(|()| figures)
    }

    pub fn follow(&mut self) -> Result<(), String> {
        let mut has_ended = false;
        while !has_ended || self.unfinished_sends > 0 {
            if let Some(len) = self.complete()?.filter(|len| *len != STREAMED) {
                self.send(len, true)?;
                has_ended = len == LAST;
            }
        }
        Ok(())
    }
}
