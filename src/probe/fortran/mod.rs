//! Finding out what a Fortran compiler accepts and how it calls, by compiling calls and looking at what arrives.
//!
//! The probes get none of the site's `fflags`, because the programs that call the library get none.

use object::{Object, ObjectSymbol};
use weft_api::kit::{Abilities, Descriptors, Unchecked};

use super::Workspace;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::probe::dialect::Dialect;

/// The names that `witness.c` shares with Fortran, less those that are `BIND(C)`.
const SHARED_NAMES: &str = "weft_check weft_basics weft_modern weft_addresses weft_descriptors weft_sizes \
    weft_see_basics weft_see_modern weft_see_addresses weft_see_descriptors weftblock";

/// The spellings that the library exports.
const SPELLINGS: [fn(&str) -> String; 4] = [
    |name| format!("{name}_"),
    |name| format!("{name}{}", if name.contains('_') { "__" } else { "_" }),
    str::to_string,
    str::to_uppercase,
];

const MISMATCH: &str = "subroutine differ(i, x)\ncall send(i)\ncall send(x)\nend subroutine\n";

/// What the probes found.
#[derive(Debug, Clone)]
pub struct Conventions {
    pub abilities: Abilities,
    /// The value of `.TRUE.`.
    pub truth: i8,
    /// Whether it refuses a file whose calls of one procedure differ in their types.
    pub compares_calls: bool,
    /// Why the library's `mpi_f08` routines would misread its calls, if they would.
    pub f08_obstacle: Option<&'static str>,
}

/// One Fortran compiler, and where to try it.
pub struct Probes<'a> {
    pub workspace: Workspace<'a>,
    pub fc: &'a std::path::Path,
    pub dialect: &'a Dialect,
}

impl Probes<'_> {
    /// Fails if not even `mpif.h` would work.
    pub fn conventions(&self) -> Result<Conventions> {
        self.compile("conventions.f90", include_str!("conventions.f90"), &[])?;
        let spell = self.spelling()?;
        let declared = Unchecked::ALL.into_iter().find(|form| {
            let declarations = form.declare("first", "") + &form.declare("second", ", target");
            let text = include_str!("addresses.f90").replace("@DECLARATIONS@\n", &declarations);
            self.compile("addresses.f90", &text, &[]).is_ok()
        });
        let has_assumed_rank = self.compile("descriptors.F90", include_str!("descriptors.F90"), &[]).is_ok();
        let mut objects = vec!["conventions.o"];
        objects.extend(declared.map(|_| "addresses.o"));
        objects.extend(has_assumed_rank.then_some("descriptors.o"));
        self.compile_witness(spell)?;
        self.link(&objects)?;

        let truth = self.basics()?;
        // The library has only the classic routines in upper case.
        let is_lower_case = spell("name").starts_with('n');
        let seen = self.witness("descriptors")?;
        let descriptors = value(&seen, "release").filter(|_| is_lower_case).map(|gfortran_release| {
            Descriptors { gfortran_release, every_section: seen.contains("components") }
        });
        let holds = |check| self.witness(check).map(|seen| seen.contains("yes"));
        let unchecked = if holds("addresses")? { declared } else { None };
        let f08_obstacle = if !is_lower_case {
            Some("it writes names in upper case")
        } else if !holds("modern")? {
            Some("it passes optional arguments, derived types or C pointers in a way of its own")
        } else {
            None
        };
        // It has a program of its own, since some compilers make that descriptor in their run-time library.
        let c_descriptors = has_assumed_rank
            && self.compile("sizes.f90", include_str!("sizes.f90"), &[]).is_ok()
            && self.link(&["conventions.o", "sizes.o"]).is_ok()
            && holds("sizes")?;
        Ok(Conventions {
            abilities: Abilities { unchecked, descriptors, c_descriptors },
            truth,
            compares_calls: self.compile("mismatch.f90", MISMATCH, &[]).is_err(),
            f08_obstacle,
        })
    }

    /// Returns the family's flags for calls of one procedure that differ in their types, if they are needed and work.
    pub fn allow_mismatch(&self) -> &[String] {
        let accepts = |flags| self.compile("mismatch.f90", MISMATCH, flags).is_ok();
        let flags = &self.dialect.allow_mismatch;
        if !flags.is_empty() && !accepts(&[]) && accepts(flags) { flags } else { &[] }
    }

    fn compile(&self, file: &str, text: &str, flags: &[String]) -> Result<()> {
        let source = self.workspace.folder.join(file);
        files::write(&source, text)?;
        let mut fc = self.workspace.command(self.fc);
        fc.args(&self.dialect.fortran_flags).args(flags).args(["-c", file, "-o"]);
        (self.workspace.run)(fc.arg(std::path::Path::new(file).with_extension("o")))
    }

    fn spelling(&self) -> Result<fn(&str) -> String> {
        let path = self.workspace.folder.join("conventions.o");
        let bytes = files::read(&path)?;
        let file = object::File::parse(&*bytes).cannot("read", &path)?;
        let is_defined = |name: String| file.symbols().any(|symbol| symbol.name() == Ok(&name));
        let found = SPELLINGS.into_iter().find(|spell| is_defined(spell("weft_basics")));
        found.ok_or_else(|| {
            self.unfit("it names procedures neither mpi_send_, mpi_send__, mpi_send nor MPI_SEND")
        })
    }

    fn compile_witness(&self, spell: fn(&str) -> String) -> Result<()> {
        let Workspace { folder, run, compiler } = self.workspace;
        let names = SHARED_NAMES.split(' ').map(|name| format!("#define {name} {}\n", spell(name)));
        files::write(&folder.join("witness.c"), names.collect::<String>() + include_str!("witness.c"))?;
        run(self.workspace.command(&compiler.record.cc).args(["-fPIC", "-c", "witness.c"]))
    }

    fn link(&self, objects: &[&str]) -> Result<()> {
        let Workspace { folder, run, compiler } = self.workspace;
        let link = |driver, more: &[&str]| {
            run(self.workspace.command(driver).args(more).args(objects).args(["witness.o", "-o", "witness"]))
        };
        // The C compiler is quicker, and its program needs no Fortran run-time library on the search path.
        link(&*compiler.record.cc, &[]).or_else(|_| {
            files::write(&folder.join("main.f90"), "program main\ncall weft_check()\nend program\n")?;
            link(self.fc, &["main.f90"])
        })
    }

    /// What the witness printed, even if it then crashed.
    fn witness(&self, check: &str) -> Result<String> {
        let program = self.workspace.folder.join("witness");
        let output = self.workspace.command(&program).env("CHECK", check).output().cannot("run", &program)?;
        if check == "basics" && output.stdout.is_empty() && !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(self.unfit(&format!("its program ended with {} {}", output.status, said.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// Checks what every interface relies on, and gives the value of `.TRUE.`.
    fn basics(&self) -> Result<i8> {
        let seen = self.witness("basics")?;
        for (word, fault) in [
            ("numbers", "its default INTEGER and REAL are not 4 bytes passed by address"),
            ("blocks", "C cannot find its common blocks, which hold MPI_IN_PLACE and the like"),
            ("strings", "it does not pass the lengths of strings after the other arguments"),
        ] {
            if !seen.contains(word) {
                return Err(self.unfit(fault));
            }
        }
        // The library reads a logical's lowest bit.
        let truth = value::<i8>(&seen, "true").filter(|truth| truth & 1 == 1);
        truth.ok_or_else(|| self.unfit("its default LOGICAL is not 4 bytes with the lowest bit for .TRUE."))
    }

    fn unfit(&self, fault: &str) -> Error {
        let name = &self.workspace.compiler.record.name;
        Error::failed(format!("{} cannot call the MPI library: {}", self.fc.display(), fault.trim_end()))
            .help(format!("name another `fc` under [compiler.{name}], or none for variants without Fortran"))
    }
}

/// Returns the value in a line `name=value`.
fn value<T: std::str::FromStr>(seen: &str, name: &str) -> Option<T> {
    seen.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}
