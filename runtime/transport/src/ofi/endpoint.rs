//! One reliable-datagram endpoint, with the objects that it needs.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr::{self, null_mut};

use super::environment::EXPECTED_PEERS;
use super::library::{release, text};
use super::offer::Offer;
use super::provider::Provider;
use super::sys::*;
use crate::registration::explain_refusal;
use crate::{Fault, Region, Wake};

/// A negative libfabric error number.
pub type Code = isize;
/// A peer, as the address vector knows it.
pub type Address = u64;
/// What an operation needs to use registered memory; null where the provider needs nothing.
pub type Descriptor = *mut c_void;

/// Something that starts with a `fid`, closed when it is dropped.
pub struct Object<T>(pub *mut T);

impl<T> Object<T> {
    pub fn open(open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Object<T>, Code> {
        let mut object = null_mut();
        checked(open(&mut object)).map(|()| Object(object))
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    fn operations(&self) -> &fi_ops {
        // SAFETY: every open object has them.
        unsafe { &*(*self.fid()).ops }
    }

    pub fn bind<U>(&self, other: &Object<U>, flags: u64) -> Result<(), Code> {
        // SAFETY: both are open.
        checked(unsafe { (self.operations().bind)(self.fid(), other.fid(), flags) })
    }

    pub fn enable(&self) -> Result<(), Code> {
        // SAFETY: it is open, and the command takes no argument.
        checked(unsafe { (self.operations().control)(self.fid(), FI_ENABLE, null_mut()) })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and not used again.
        unsafe { (self.operations().close)(self.fid()) };
    }
}

fn checked(code: c_int) -> Result<(), Code> {
    if code < 0 { Err(code as Code) } else { Ok(()) }
}

/// Turns the result of posting an operation into whether the provider took it.
fn accepted(code: Code) -> Result<bool, Code> {
    if code >= 0 || code == -FI_EAGAIN { Ok(code >= 0) } else { Err(code) }
}

/// An endpoint and its objects. The fields are in the order in which they must be closed.
pub struct Endpoint {
    pub endpoint: Object<fid_ep>,
    /// The registration of the buffers, which posted receives use until the endpoint is closed.
    pub buffers: std::cell::Cell<Option<Object<fid_mr>>>,
    addresses: Object<fid_av>,
    completions: Object<fid_cq>,
    pub domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    bell: Option<c_int>,
    pub has_atomics: bool,
    /// Whether the device reaches a GPU's memory.
    pub reaches_gpus: bool,
    /// The length of the longest message, which may be less than that of a read or a write.
    pub longest_send: usize,
    provider: Provider,
}

impl Endpoint {
    /// Opens an endpoint in a job of so many `ranks`.
    pub fn open(provider: Provider, ranks: u32) -> Result<Endpoint, Fault> {
        let library = provider.library;
        let info = provider.info;
        let Offer { provider: name, device, av_type, longest_transfer, .. } = provider.offer.clone();
        let cannot = |action: &'static str| {
            let name = &name;
            let device = &device;
            move |code: Code| {
                let cause = match code {
                    -255.. => explain_refusal(&std::io::Error::from_raw_os_error(-code as i32)),
                    _ => library.explain(code),
                };
                Fault::new(format!("libfabric's {name} provider cannot {action} on {device}: {cause}"))
            }
        };
        // SAFETY: each call gets objects that are open, and attributes that outlive it.
        unsafe {
            let fabric = Object::open(|out| (library.fabric)((*info).fabric_attr, out, null_mut()));
            let fabric = fabric.map_err(cannot("open the fabric"))?;
            let domain = Object::open(|out| ((*(*fabric.0).ops).domain)(fabric.0, info, out, null_mut()));
            let domain = domain.map_err(cannot("open a domain"))?;
            let factory = &*(*domain.0).ops;

            // The provider's own size has room for all that Weft has under way, and for its own events too.
            let queue = |wait_obj| {
                let mut attributes = fi_cq_attr { format: FI_CQ_FORMAT_MSG, wait_obj, ..Zeroed::zeroed() };
                Object::open(|out| (factory.cq_open)(domain.0, &mut attributes, out, null_mut()))
            };
            let (completions, can_wait) = match provider.offer.wakes_sleepers().then(|| queue(FI_WAIT_FD)) {
                Some(Ok(completions)) => (completions, true),
                _ => (queue(FI_WAIT_NONE).map_err(cannot("create a completion queue"))?, false),
            };
            // Providers allocate for all the expected peers at once, and from 1.7 on they make room for more.
            let can_grow = (library.version)() >= release(1, 7);
            let count = if can_grow { ranks.min(EXPECTED_PEERS) } else { ranks } as usize;
            let mut attributes = fi_av_attr { r#type: av_type, count, ..Zeroed::zeroed() };
            let addresses = Object::open(|out| (factory.av_open)(domain.0, &mut attributes, out, null_mut()));
            let addresses = addresses.map_err(cannot("create an address vector"))?;

            let endpoint = Object::open(|out| (factory.endpoint)(domain.0, info, out, null_mut()));
            let endpoint = endpoint.map_err(cannot("create an endpoint"))?;
            let options = &*(*endpoint.0).ops;
            // A provider that would only copy through the host has nothing to add. Not all have this option.
            let reaches_gpus = (*info).caps & FI_HMEM != 0 && {
                let (option, value) = (FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_REQUIRED);
                let code =
                    (options.setopt)(endpoint.fid(), FI_OPT_ENDPOINT, option, &value, size_of::<c_int>());
                code as Code != -FI_EOPNOTSUPP
            };
            let bound =
                endpoint.bind(&addresses, 0).and_then(|()| endpoint.bind(&completions, FI_SEND | FI_RECV));
            bound.and_then(|()| endpoint.enable()).map_err(cannot("enable an endpoint"))?;

            let mut longest_send = 0;
            let mut len = size_of::<usize>();
            let code = (options.getopt)(
                endpoint.fid(),
                FI_OPT_ENDPOINT,
                FI_OPT_MAX_MSG_SIZE,
                &mut longest_send,
                &mut len,
            );
            if code != 0 || longest_send == 0 {
                longest_send = longest_transfer;
            }

            let mut bell: c_int = -1;
            if can_wait {
                (completions.operations().control)(completions.fid(), FI_GETWAIT, (&raw mut bell).cast());
            }
            let bell = (bell >= 0).then_some(bell);
            let buffers = None.into();
            let has_atomics = (*info).caps & FI_ATOMIC != 0
                && (*endpoint.0).atomic.as_ref().is_some_and(|atomics| {
                    (atomics.readwritevalid)(endpoint.0, FI_UINT64, FI_SUM, &mut 0) == 0
                        && (atomics.compwritevalid)(endpoint.0, FI_UINT64, FI_CSWAP, &mut 0) == 0
                });
            Ok(Endpoint {
                endpoint,
                buffers,
                addresses,
                completions,
                domain,
                fabric,
                bell,
                has_atomics,
                reaches_gpus,
                longest_send,
                provider,
            })
        }
    }

    pub fn offer(&self) -> &Offer {
        &self.provider.offer
    }

    pub fn explain(&self, code: Code) -> String {
        self.provider.library.explain(code)
    }

    pub fn name(&self) -> Result<Vec<u8>, Code> {
        let mut name = vec![0; 256];
        let mut len = name.len();
        // SAFETY: it writes at most `len` bytes.
        checked(unsafe {
            ((*(*self.endpoint.0).cm).getname)(self.endpoint.fid(), name.as_mut_ptr(), &mut len)
        })?;
        name.truncate(len);
        Ok(name)
    }

    /// # Safety
    /// `name` is that of an endpoint of the same provider.
    pub unsafe fn insert(&self, name: &[u8]) -> Option<Address> {
        let vector = self.addresses.0;
        let mut address = FI_ADDR_UNSPEC;
        // SAFETY: the caller's promise.
        let count =
            unsafe { ((*(*vector).ops).insert)(vector, name.as_ptr(), 1, &mut address, 0, null_mut()) };
        (count == 1).then_some(address)
    }

    fn messages(&self) -> &fi_ops_msg {
        // SAFETY: the endpoint was opened with FI_MSG.
        unsafe { &*(*self.endpoint.0).msg }
    }

    /// Sends at most `longest_inject` bytes, with no completion.
    pub fn inject(&self, bytes: &[u8], to: Address) -> Result<bool, Code> {
        // SAFETY: the provider has finished with the bytes when it returns.
        accepted(unsafe { (self.messages().inject)(self.endpoint.0, bytes.as_ptr(), bytes.len(), to) })
    }

    /// # Safety
    /// The memory and the context are left to the provider until the operation completes.
    pub unsafe fn send(
        &self,
        from: Region,
        key: Descriptor,
        to: Address,
        context: Context,
    ) -> Result<bool, Code> {
        // SAFETY: the caller's promise.
        accepted(unsafe {
            (self.messages().send)(self.endpoint.0, from.start(), from.len(), key, to, context)
        })
    }

    /// # Safety
    /// As for [`Endpoint::send`].
    pub unsafe fn receive(&self, into: Region, key: Descriptor, context: Context) -> Result<bool, Code> {
        let receive = self.messages().recv;
        // SAFETY: the caller's promise.
        accepted(unsafe { receive(self.endpoint.0, into.start(), into.len(), key, FI_ADDR_UNSPEC, context) })
    }

    /// # Safety
    /// As for [`Endpoint::send`].
    pub unsafe fn read(
        &self,
        (into, key): (Region, Descriptor),
        from: Remote,
        context: Context,
    ) -> Result<bool, Code> {
        // SAFETY: the caller's promise, and the endpoint was opened with FI_RMA.
        accepted(unsafe {
            let read = (*(*self.endpoint.0).rma).read;
            read(self.endpoint.0, into.start(), into.len(), key, from.peer, from.place, from.key, context)
        })
    }

    /// Starts a write, which completes once the data is in the peer's memory.
    ///
    /// # Safety
    /// As for [`Endpoint::send`].
    pub unsafe fn write(
        &self,
        (from, mut key): (Region, Descriptor),
        to: Remote,
        context: Context,
    ) -> Result<bool, Code> {
        let local = libc::iovec { iov_base: from.start().cast(), iov_len: from.len() };
        let remote = fi_rma_iov { addr: to.place, len: from.len(), key: to.key };
        let request = fi_msg_rma {
            msg_iov: &local,
            desc: &mut key,
            iov_count: 1,
            addr: to.peer,
            rma_iov: &remote,
            rma_iov_count: 1,
            context,
            data: 0,
        };
        // SAFETY: the caller's promise, and the endpoint was opened with FI_RMA.
        accepted(unsafe {
            ((*(*self.endpoint.0).rma).writemsg)(
                self.endpoint.0,
                &request,
                FI_COMPLETION | FI_DELIVERY_COMPLETE,
            )
        })
    }

    /// Adds `operand`, or swaps it in if there is an `expected` value. The first of the words gets the old value.
    ///
    /// # Safety
    /// As for [`Endpoint::send`], and the endpoint has atomics.
    pub unsafe fn atomic(
        &self,
        (words, key): (*mut [u64; 3], Descriptor),
        (operand, expected): (u64, Option<u64>),
        Remote { peer, place, key: their_key }: Remote,
        context: Context,
    ) -> Result<bool, Code> {
        let endpoint = self.endpoint.0;
        let old = words.cast::<u64>();
        // SAFETY: the caller's promise.
        accepted(unsafe {
            words.write([0, operand, expected.unwrap_or(0)]);
            let atomics = &*(*endpoint).atomic;
            let operand = old.add(1);
            match expected {
                None => (atomics.readwrite)(
                    endpoint, operand, 1, key, old, key, peer, place, their_key, FI_UINT64, FI_SUM, context,
                ),
                Some(_) => (atomics.compwrite)(
                    endpoint,
                    operand,
                    1,
                    key,
                    old.add(2),
                    key,
                    old,
                    key,
                    peer,
                    place,
                    their_key,
                    FI_UINT64,
                    FI_CSWAP,
                    context,
                ),
            }
        })
    }

    /// Lets the provider work, and returns how many of `entries` it filled, or else one failure.
    pub fn complete(&self, entries: &mut [fi_cq_msg_entry]) -> Result<usize, Failure> {
        let queue = self.completions.0;
        let mut failed = fi_cq_err_entry::zeroed();
        // SAFETY: the queue is open, and has the format of these entries.
        unsafe {
            let operations = &*(*queue).ops;
            match (operations.read)(queue, entries.as_mut_ptr(), entries.len()) {
                count @ 0.. => Ok(count as usize),
                code if code == -FI_EAGAIN => Ok(0),
                code if code != -FI_EAVAIL => Err(Failure { context: 0, cause: self.explain(code) }),
                _ if (operations.readerr)(queue, &mut failed, 0) < 1 => Ok(0),
                _ => Err(Failure { context: failed.op_context, cause: self.account_of(&failed) }),
            }
        }
    }

    /// Words a failure, with the provider's own account of it.
    ///
    /// # Safety
    /// `failed` is the last thing that was read from the queue.
    #[cold]
    unsafe fn account_of(&self, failed: &fi_cq_err_entry) -> String {
        let general = self.explain(failed.err as Code);
        let (queue, number) = (self.completions.0, failed.prov_errno);
        let mut room = [0; 512];
        // SAFETY: the caller's promise. The text is the provider's own, or is in `room` before its last zero.
        let own = unsafe {
            let Some(strerror) = (*(*queue).ops).strerror.filter(|_| number != 0) else { return general };
            text(strerror(queue, number, failed.err_data, room.as_mut_ptr(), room.len() - 1))
        };
        match own.trim() {
            own if own.is_empty() || own == general => format!("{general} (the provider's error {number})"),
            own => format!("{general} (the provider's error {number}: {own})"),
        }
    }

    pub fn arm(&self) -> Wake<'_> {
        let Some(bell) = self.bell else { return Wake::Soon };
        let mut queue = self.completions.fid();
        // SAFETY: both are open, and the descriptor lasts as long as the queue.
        unsafe {
            match ((*(*self.fabric.0).ops).trywait)(self.fabric.0, ptr::from_mut(&mut queue), 1) {
                0 => Wake::OnReadable(BorrowedFd::borrow_raw(bell)),
                code if code as Code == -FI_EAGAIN => Wake::Now,
                _ => Wake::Soon,
            }
        }
    }
}

pub fn empty_batch() -> [fi_cq_msg_entry; 16] {
    [(); _].map(|()| Zeroed::zeroed())
}

/// Memory that a peer has exposed or shared.
#[derive(Clone, Copy)]
pub struct Remote {
    pub peer: Address,
    pub place: u64,
    pub key: u64,
}

pub struct Failure {
    /// The operation's context, or zero if the failure belongs to no operation.
    pub context: usize,
    pub cause: String,
}
