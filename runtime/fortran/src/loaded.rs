//! The program and the libraries that are loaded, and their symbols.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use object::read::elf::ElfFile64;
use object::{Endianness, Object as _, ObjectSymbol, ReadCache};

/// How many objects the process has loaded and unloaded so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Generation {
    pub loads: u64,
    pub unloads: u64,
}

/// The program, or one loaded library.
#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    /// The loader's name for it, which is empty for the program.
    name: CString,
    /// The offset that the loader added to the addresses in the file.
    bias: usize,
    pub addresses: Range<usize>,
}

fn visit<Visitor: FnMut(&libc::dl_phdr_info) -> ControlFlow<()>>(mut visitor: Visitor) {
    unsafe extern "C" fn relay<Visitor: FnMut(&libc::dl_phdr_info) -> ControlFlow<()>>(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its record, and the pointer that it got below.
        unsafe { (*visitor.cast::<Visitor>())(&*object).is_break().into() }
    }
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(relay::<Visitor>), (&raw mut visitor).cast()) };
}

pub fn generation() -> Generation {
    let mut generation = Generation::default();
    visit(|object| {
        generation = Generation { loads: object.dlpi_adds, unloads: object.dlpi_subs };
        ControlFlow::Break(())
    });
    generation
}

pub fn objects() -> Vec<Object> {
    let mut objects = Vec::new();
    visit(|object| {
        // SAFETY: the loader keeps the name and the headers while it visits the object.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(object.dlpi_name),
                slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()),
            )
        };
        let bias = object.dlpi_addr as usize;
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let start = segments.clone().map(|segment| segment.p_vaddr).min();
        let end = segments.map(|segment| segment.p_vaddr + segment.p_memsz).max();
        if let (Some(start), Some(end)) = (start, end) {
            let addresses = bias.wrapping_add(start as usize)..bias.wrapping_add(end as usize);
            objects.push(Object { name: name.into(), bias, addresses });
        }
        ControlFlow::Continue(())
    });
    objects
}

impl Object {
    pub fn is_program(&self) -> bool {
        self.name.is_empty()
    }

    /// Returns the address of a symbol that this object itself exports, even where others never bind to it.
    pub fn export(&self, symbol: &str) -> Option<usize> {
        let symbol = CString::new(symbol).ok()?;
        let name = if self.is_program() { ptr::null() } else { self.name.as_ptr() };
        // SAFETY: both names are strings. Nothing is loaded, so no constructor runs, and the handle is closed once.
        let address = unsafe {
            let handle = ptr::NonNull::new(libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
            let address = libc::dlsym(handle.as_ptr(), symbol.as_ptr());
            libc::dlclose(handle.as_ptr());
            address.addr()
        };
        self.addresses.contains(&address).then_some(address)
    }

    /// Returns the names and addresses in the file's full symbol table, of the symbols whose size is wanted.
    pub fn private_symbols(&self, is_wanted: impl Fn(usize) -> bool) -> Option<Vec<(String, usize)>> {
        let contents = ReadCache::new(self.open()?);
        let file = ElfFile64::<Endianness, _>::parse(&contents).ok()?;
        let wanted =
            file.symbols().filter(|symbol| symbol.is_definition() && is_wanted(symbol.size() as usize));
        let located = wanted.filter_map(|symbol| {
            Some((symbol.name().ok()?.into(), self.bias.wrapping_add(symbol.address() as usize)))
        });
        Some(located.collect())
    }

    /// Returns what the compilers wrote of themselves in the file, if it is the program or imports a routine that takes
    /// descriptors.
    #[cfg(not(feature = "open-mpi"))]
    pub fn comment_if_caller(&self) -> Option<String> {
        use object::ObjectSection;
        let contents = ReadCache::new(self.open()?);
        let file = ElfFile64::<Endianness, _>::parse(&contents).ok()?;
        let mut imports =
            file.dynamic_symbols().filter(|it| it.is_undefined()).filter_map(|it| it.name().ok());
        let is_caller = self.is_program()
            || imports.any(|name| name.contains("mpi") && (name.contains("_f08ts") || name.contains("_fts")));
        let comment = file.section_by_name(".comment").filter(|_| is_caller)?;
        Some(String::from_utf8_lossy(comment.data().ok()?).into())
    }

    /// Opens the file by the kernel's name for it. The loader's name may be relative, or another file's by now.
    fn open(&self) -> Option<File> {
        let maps = fs::read("/proc/self/maps").ok()?;
        let path = maps.split(|byte| *byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(6, |byte| *byte == b' ');
            let (_, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
            (usize::from_str_radix(end, 16).ok()? > self.addresses.start).then(|| fields.nth(4))?
        })?;
        File::open(OsStr::from_bytes(path.trim_ascii_start())).ok()
    }
}
