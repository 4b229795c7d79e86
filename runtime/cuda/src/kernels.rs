//! Launches the kernels of `kernels.cu`.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_uint, c_void};
use std::ptr;
use std::rc::{Rc, Weak};

use weft_datatype::datatype::{Datatype, Number, Operand};
use weft_datatype::gpu::Place;
use weft_datatype::op::Builtin;

use crate::stream::Stream;
use crate::sys::{CUDA_SUCCESS, Handle};

const THREADS_IN_A_BLOCK: usize = 256;
/// The most blocks of a launch, which is enough to fill any GPU. Beyond that each thread loops.
const MOST_BLOCKS: usize = 4096;
const WIDEST_WORD: usize = 16;
/// The least room of a table. It is more than most need, so that one can take another's memory.
const SMALLEST_TABLE: usize = 1024;

/// The kernels that have been loaded into one context, and their datatypes' tables.
#[derive(Default)]
pub struct Kernels {
    module: OnceCell<Handle>,
    functions: RefCell<BTreeMap<&'static CStr, Handle>>,
    /// The tables by their datatypes' addresses, which no other datatype can have while the entry refers to it.
    tables: RefCell<BTreeMap<*const Datatype, Table>>,
    /// The tables of freed datatypes, whose memory new ones take.
    unused: RefCell<Vec<Table>>,
    /// How many `tables` there must be before they are searched for freed datatypes again.
    next_search: Cell<usize>,
}

/// A datatype's table in the GPU's memory.
struct Table {
    of: Weak<Datatype>,
    address: usize,
    room: usize,
    alignment: usize,
}

/// Returns the kernel for a reduction, the size of an operand and its alignment.
fn reduction(op: Builtin, operand: Operand) -> Option<(&'static CStr, usize, usize)> {
    use Number::*;
    let single = |number: Number| {
        let name = match number {
            I8 => c"weft_reduce_i8",
            U8 => c"weft_reduce_u8",
            I16 => c"weft_reduce_i16",
            U16 => c"weft_reduce_u16",
            I32 => c"weft_reduce_i32",
            U32 => c"weft_reduce_u32",
            I64 => c"weft_reduce_i64",
            U64 => c"weft_reduce_u64",
            F16 => c"weft_reduce_f16",
            Bf16 => c"weft_reduce_bf16",
            F32 => c"weft_reduce_f32",
            F64 => c"weft_reduce_f64",
            I128 | F80 | F128 => return None,
        };
        Some((name, number.size(), number.size()))
    };
    match operand {
        _ if matches!(op, Builtin::Replace | Builtin::NoOp) => None,
        Operand::Logical(I8) => Some((c"weft_reduce_logical8", 1, 1)),
        Operand::Logical(I16) => Some((c"weft_reduce_logical16", 2, 2)),
        Operand::Logical(I32) => Some((c"weft_reduce_logical32", 4, 4)),
        Operand::Logical(I64) => Some((c"weft_reduce_logical64", 8, 8)),
        Operand::Integer(number) | Operand::Real(number) | Operand::Logical(number) => single(number),
        Operand::Byte => single(U8),
        Operand::Complex(F32) => Some((c"weft_reduce_complex_f32", 8, 4)),
        Operand::Complex(F64) => Some((c"weft_reduce_complex_f64", 16, 8)),
        Operand::Pair(I32, I32) => Some((c"weft_reduce_i32_i32", 8, 4)),
        Operand::Pair(I64, I32) => Some((c"weft_reduce_i64_i32", 12, 4)),
        Operand::Pair(F32, I32) => Some((c"weft_reduce_f32_i32", 8, 4)),
        Operand::Pair(F64, I32) => Some((c"weft_reduce_f64_i32", 12, 4)),
        Operand::Pair(F32, F32) => Some((c"weft_reduce_f32_f32", 8, 4)),
        Operand::Pair(F64, F64) => Some((c"weft_reduce_f64_f64", 16, 4)),
        Operand::Complex(_) | Operand::Pair(..) => None,
    }
}

/// The stream's context is current in all of these methods.
impl Kernels {
    /// Starts a copy between two places, of which one or both have a datatype.
    ///
    /// # Safety
    /// Both places hold `len` bytes, which kernels can reach, until the copy is complete.
    pub unsafe fn start_packing(&self, stream: &Stream, from: &Place, to: &Place, len: usize) {
        let [(from_table, from_bits), (to_table, to_bits)] = [from, to].map(|place| {
            let (table, alignment) =
                place.datatype.as_ref().map_or((0, 0), |datatype| self.table(stream, datatype));
            (table, alignment | place.base | place.skipped)
        });
        let width = 1 << (from_bits | to_bits | len | WIDEST_WORD).trailing_zeros();
        let words = len / width;
        let parameters = [from.base, from_table, from.skipped, to.base, to_table, to.skipped, words, width];
        stream.cuda.counters.packing_kernels.update(|count| count + 1);
        // SAFETY: these are its parameters, and the caller vouches for the places.
        unsafe { self.launch(stream, c"weft_copy", words, parameters) }
    }

    /// Starts a reduction of `left` into `right`. Returns `None` if no kernel serves.
    ///
    /// # Safety
    /// Both addresses hold `len` bytes on this GPU until the kernel is complete.
    pub unsafe fn start_reducing(
        &self,
        stream: &Stream,
        (op, operand): (Builtin, Operand),
        left: usize,
        right: usize,
        len: usize,
    ) -> Option<()> {
        let (name, size, _) =
            reduction(op, operand).filter(|(.., alignment)| (left | right).is_multiple_of(*alignment))?;
        stream.cuda.counters.reducing_kernels.update(|count| count + 1);
        // SAFETY: these are its parameters, and the caller vouches for the memory.
        unsafe { self.launch(stream, name, len / size, [left, right, len / size, op as usize]) };
        Some(())
    }

    /// # Safety
    /// The parameters are those of the kernel.
    unsafe fn launch<const N: usize>(
        &self,
        stream: &Stream,
        name: &'static CStr,
        threads: usize,
        mut parameters: [usize; N],
    ) {
        let function =
            *self.functions.borrow_mut().entry(name).or_insert_with(|| self.function(stream, name));
        let mut parameters = parameters.each_mut().map(|parameter| ptr::from_mut(parameter).cast::<c_void>());
        let blocks = threads.div_ceil(THREADS_IN_A_BLOCK).clamp(1, MOST_BLOCKS) as c_uint;
        let driver = &stream.cuda.driver;
        let each = THREADS_IN_A_BLOCK as c_uint;
        let parameters = parameters.as_mut_ptr();
        // SAFETY: the driver copies the parameters before it returns.
        let status = unsafe {
            driver.cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                each,
                1,
                1,
                0,
                stream.handle,
                parameters,
                ptr::null_mut(),
            )
        };
        stream.cuda.require("start a kernel", status);
    }

    fn function(&self, stream: &Stream, name: &CStr) -> Handle {
        let cuda = &stream.cuda;
        let mut function = ptr::null_mut();
        let module = *self.module.get_or_init(|| {
            let mut module = ptr::null_mut();
            // SAFETY: the image is the variant's, and lasts.
            let status = unsafe { cuda.driver.cuModuleLoadData(&mut module, cuda.kernels.cast()) };
            if status != CUDA_SUCCESS {
                cuda.job.fail(format_args!(
                    "cannot load this variant's kernels: {}; load a variant whose CUDA version this host's GPU \
                     and driver support (nvidia-smi shows the newest)",
                    cuda.driver.explain(status)
                ));
            }
            module
        });
        // SAFETY: the module is this context's, and the name is a string.
        cuda.require("find a kernel", unsafe {
            cuda.driver.cuModuleGetFunction(&mut function, module, name.as_ptr())
        });
        function
    }

    /// Returns the address and the alignment of a datatype's table. A new one takes the place of a freed datatype's,
    /// so the tables do not pile up.
    fn table(&self, stream: &Stream, datatype: &Rc<Datatype>) -> (usize, usize) {
        let mut tables = self.tables.borrow_mut();
        if let Some(table) = tables.get(&Rc::as_ptr(datatype)) {
            return (table.address, table.alignment);
        }
        let made = datatype.table();
        let len = size_of_val(&made.nodes[..]);
        let (address, room) = match self.take_unused(&mut tables) {
            Some(unused) if unused.room >= len => (unused.address, unused.room),
            unused => {
                if let Some(outgrown) = unused {
                    stream.free(outgrown.address);
                }
                let room = len.next_power_of_two().max(SMALLEST_TABLE);
                let full = || {
                    stream.cuda.job.fail(format_args!("the GPU has no room for a datatype's {room} bytes"))
                };
                (stream.allocate(room).unwrap_or_else(full), room)
            }
        };
        // SAFETY: both are `len` bytes long, and the nodes outlive the copy.
        unsafe { stream.start_copy(made.nodes.as_ptr().expose_provenance(), address, len) };
        stream.finish();
        let table = Table { of: Rc::downgrade(datatype), address, room, alignment: made.alignment };
        tables.insert(Rc::as_ptr(datatype), table);
        (address, made.alignment)
    }

    /// Takes the table of a freed datatype, if one is known. A search for them waits until the tables have doubled, so
    /// that it costs a constant time for each new datatype.
    fn take_unused(&self, tables: &mut BTreeMap<*const Datatype, Table>) -> Option<Table> {
        let mut unused = self.unused.borrow_mut();
        if unused.is_empty() && tables.len() >= self.next_search.get() {
            unused.extend(
                tables.extract_if(.., |_, table| table.of.strong_count() == 0).map(|(_, table)| table),
            );
            self.next_search.set(2 * tables.len());
        }
        unused.pop()
    }
}
