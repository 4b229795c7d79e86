//! The names that the one binary answers to.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
    Cuda,
    Java,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Mpich,
    Standard,
}

/// One name of the wrapper, with the language and the ABI that it compiles for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wrapper {
    pub name: &'static str,
    pub language: Language,
    pub abi: Abi,
}

pub const WRAPPERS: &[Wrapper] = &[
    Wrapper { name: "mpicc", language: Language::C, abi: Abi::Mpich },
    Wrapper { name: "mpicxx", language: Language::Cxx, abi: Abi::Mpich },
    Wrapper { name: "mpic++", language: Language::Cxx, abi: Abi::Mpich },
    Wrapper { name: "mpifort", language: Language::Fortran, abi: Abi::Mpich },
    Wrapper { name: "mpif90", language: Language::Fortran, abi: Abi::Mpich },
    Wrapper { name: "mpif77", language: Language::Fortran, abi: Abi::Mpich },
    Wrapper { name: "mpicc_abi", language: Language::C, abi: Abi::Standard },
    Wrapper { name: "mpicxx_abi", language: Language::Cxx, abi: Abi::Standard },
    Wrapper { name: "mpiacc", language: Language::Cuda, abi: Abi::Mpich },
    Wrapper { name: "mpijavac", language: Language::Java, abi: Abi::Mpich },
];

impl Wrapper {
    /// Returns the wrapper of this name. It also accepts a suffix such as Debian's alternatives use: `mpicc.weft`.
    pub fn named(file_name: &str) -> Option<Wrapper> {
        let stem = file_name.split('.').next()?;
        WRAPPERS.iter().copied().find(|wrapper| wrapper.name == stem)
    }

    /// Returns MPICH's variables for this wrapper's compiler, the strongest first.
    pub(crate) fn mpich_variables(self) -> &'static [&'static str] {
        match self.language {
            Language::C => &["MPICH_CC"],
            Language::Cxx => &["MPICH_CXX"],
            Language::Fortran if self.name == "mpif77" => &["MPICH_F77", "MPICH_FC", "MPICH_F90"],
            Language::Fortran => &["MPICH_FC", "MPICH_F90"],
            Language::Cuda | Language::Java => &[],
        }
    }

    /// Returns the folder of its headers, relative to the prefix.
    pub fn include_folder(self) -> &'static str {
        match self.abi {
            Abi::Mpich => "include",
            Abi::Standard => "include/mpi_abi",
        }
    }

    /// Returns its libraries in link order, as `-l` takes them.
    pub fn libraries(self) -> &'static [&'static str] {
        match (self.abi, self.language) {
            (Abi::Standard, _) => &["mpi_abi"],
            (Abi::Mpich, Language::Fortran) => &["mpifort", "mpi"],
            (Abi::Mpich, _) => &["mpi"],
        }
    }
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Language::C => "C",
            Language::Cxx => "C++",
            Language::Fortran => "Fortran",
            Language::Cuda => "CUDA",
            Language::Java => "Java",
        }
    }

    /// Returns the variable that replaces this language's compiler.
    pub fn variable(self) -> &'static str {
        match self {
            Language::C => "WEFT_CC",
            Language::Cxx => "WEFT_CXX",
            Language::Fortran => "WEFT_FC",
            Language::Cuda => "WEFT_NVCC",
            Language::Java => "WEFT_JAVAC",
        }
    }

    /// Returns the options that do the same. Those of C, C++ and Fortran are MPICH's and Intel's.
    pub(crate) fn options(self) -> &'static [&'static str] {
        match self {
            Language::C => &["-cc="],
            Language::Cxx => &["-cxx="],
            Language::Fortran => &["-fc=", "-f90=", "-f77="],
            Language::Cuda => &["-nvcc="],
            Language::Java => &["-javac="],
        }
    }
}
