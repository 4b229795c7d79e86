//! The library's procedures with no C function behind them. Most are procedures of MPICH's and Open MPI's modules,
//! which programs that were built with those modules call by gfortran's names for them.

use super::constants::handle_types;
use super::module_data::{copy_procedure, derived_types};
use super::symbols::{symbols, with_twin};
use super::{Family, Style};

pub struct Builtin {
    /// The function of the library's `builtin` module that does the work.
    pub function: String,
    pub arity: usize,
    /// Whether it is a function whose result is a default integer or logical.
    pub returns: bool,
    /// Its symbols. The first is never defined by a variant's own modules, which may override the others.
    pub symbols: Vec<String>,
}

fn subroutine(function: impl Into<String>, arity: usize, symbols: Vec<String>) -> Builtin {
    Builtin { function: function.into(), arity, returns: false, symbols }
}

fn function(function: &str, arity: usize, symbols: Vec<String>) -> Builtin {
    Builtin { returns: true, ..subroutine(function, arity, symbols) }
}

pub fn builtins(family: Family) -> Vec<Builtin> {
    let mut all = callbacks();
    all.extend(comparisons(family));
    all.extend(sizeofs(family));
    all.extend(copies(family));
    let mut sync_reg = symbols("MPI_F_sync_reg", Style::Classic, family);
    match family {
        Family::Mpich => all.extend(mpich_only()),
        Family::OpenMpi => sync_reg.extend(symbols("MPI_F_sync_reg_f08", Style::F08, family)),
    }
    all.push(subroutine("sync_reg", 1, sync_reg));
    all
}

/// Lists the predefined callbacks. Both families' `mpi_f08` has them in a module of the same name.
fn callbacks() -> Vec<Builtin> {
    const CALLBACKS: &[(&str, usize, &[&str])] = &[
        ("duplicate::<i64>", 7, &["MPI_COMM_DUP_FN", "MPI_TYPE_DUP_FN", "MPI_WIN_DUP_FN"]),
        ("duplicate::<c_int>", 7, &["MPI_DUP_FN"]),
        ("copy_nothing", 7, &["MPI_COMM_NULL_COPY_FN", "MPI_TYPE_NULL_COPY_FN", "MPI_WIN_NULL_COPY_FN"]),
        ("copy_nothing", 7, &["MPI_NULL_COPY_FN"]),
        (
            "delete_nothing",
            5,
            &["MPI_COMM_NULL_DELETE_FN", "MPI_TYPE_NULL_DELETE_FN", "MPI_WIN_NULL_DELETE_FN"],
        ),
        ("delete_nothing", 5, &["MPI_NULL_DELETE_FN"]),
        ("convert_nothing", 7, &["MPI_CONVERSION_FN_NULL", "MPI_CONVERSION_FN_NULL_C"]),
    ];
    let spelled = |name: &&str| {
        let in_module = format!("__mpi_f08_callbacks_MOD_{}", name.to_lowercase());
        with_twin(name, Style::Classic).into_iter().chain([in_module])
    };
    (CALLBACKS.iter())
        .map(|(function, arity, names)| {
            subroutine(*function, *arity, names.iter().flat_map(spelled).collect())
        })
        .collect()
}

/// Lists the operators `==` and `/=`, between handles or a handle and an integer.
fn comparisons(family: Family) -> [Builtin; 2] {
    let handles: Vec<_> = handle_types(family).iter().map(|handle| handle.to_lowercase()).collect();
    let mpich = |operator: &str| {
        let mut names = Vec::new();
        for (prefix, handle) in handles.iter().map(|it| ("mpi", it.as_str())).chain([("mpix", "stream")]) {
            let typed = format!("__mpi_f08_types_MOD_{prefix}_{handle}");
            names.extend([
                format!("{typed}_{operator}"),
                format!("{typed}_f08_{operator}_f"),
                format!("{typed}_f_{operator}_f08"),
                format!("__mpi_constants_MOD_{handle}{operator}"),
                // This is Intel's spelling.
                format!("mpi_constants_mp_{handle}{operator}_"),
            ]);
        }
        names
    };
    // Open MPI 5 moved them to the second module.
    let open_mpi = |operator: &str| {
        let names =
            |handle| ["f08_types", "types"].map(|it| format!("__mpi_{it}_MOD_ompi_{handle}_op_{operator}"));
        handles.iter().flat_map(names).collect()
    };
    let [equal, unequal] = match family {
        Family::Mpich => [mpich("eq"), mpich("neq")],
        Family::OpenMpi => [open_mpi("eq"), open_mpi("ne")],
    };
    [function("equal", 2, equal), function("unequal", 2, unequal)]
}

/// Lists the procedures that `MPI_Sizeof` resolves to. For each size, the table has the types' names in MPICH's `mpi`,
/// in its `mpi_f08`, and in Open MPI.
fn sizeofs(family: Family) -> Vec<Builtin> {
    const TYPES: [(usize, [&str; 3]); 6] = [
        (1, ["i1 ch ch1", "xint8 character", "int8 character"]),
        (2, ["i2", "xint16", "int16 real16"]),
        (4, ["i i4 r r4 l l4", "xint32 xreal32 logical", "int32 real32 complex16 logical"]),
        (8, ["i8 d r8 cx cx8", "xint64 xreal64 xcomplex32", "int64 real64 complex32"]),
        (16, ["cx16", "xreal128 xcomplex64", "real128 complex64"]),
        (32, ["", "xcomplex128", "complex128"]),
    ];
    const MOST_DIMENSIONS: usize = 15;
    let mut all = Vec::new();
    for (bytes, [classic, f08, open_mpi]) in TYPES {
        let mut names = Vec::new();
        if family == Family::Mpich {
            names.extend(f08.split(' ').map(|it| format!("__mpi_f08_types_MOD_mpi_sizeof_{it}")));
            for name in classic.split_whitespace().flat_map(|it| [it.into(), format!("{it}v")]) {
                names.push(format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}"));
                names.push(format!("mpi_sizeofs_mp_mpi_sizeof_{name}_"));
            }
        } else {
            for shape in (1..=MOST_DIMENSIONS).map(|rank| format!("r{rank}")).chain(["scalar".into()]) {
                let twins = |name| ["", "p"].map(|prefix| format!("{prefix}mpi_sizeof_{name}_{shape}_"));
                names.extend(open_mpi.split(' ').flat_map(twins));
            }
        }
        all.push(subroutine(format!("size_is::<{bytes}>"), 3, names));
    }
    all
}

/// Lists the procedures that gfortran calls to copy a polymorphic variable of each derived type.
fn copies(family: Family) -> Vec<Builtin> {
    let mut types = derived_types(family);
    types.sort_by_key(|it| it.size);
    (types.chunk_by(|one, other| one.size == other.size))
        .map(|same| {
            subroutine(format!("copy::<{}>", same[0].size), 2, same.iter().map(copy_procedure).collect())
        })
        .collect()
}

fn mpich_only() -> [Builtin; 5] {
    let in_types = |name: String| format!("__mpi_f08_types_MOD_{name}");
    let handles =
        handle_types(Family::Mpich).into_iter().map(|handle| format!("mpi_{}", handle.to_lowercase()));
    let conversions = handles
        .chain(["mpix_stream".into()])
        .flat_map(|handle| ["f2c", "c2f"].map(|way| format!("{handle}_{way}")));
    let statuses = ["f2f08", "f082f", "c2f08", "f082c"]
        .into_iter()
        .flat_map(|way| [format!("mpi_status_{way}"), format!("pmpi_status_{way}")]);
    let assignments = ["f08_assign_c", "c_assign_f08"].map(|way| in_types(format!("mpi_status_{way}")));
    let sync_reg = symbols("MPI_F_sync_reg_f08ts", Style::F08, Family::Mpich);
    [
        function("same_handle", 1, conversions.map(in_types).collect()),
        subroutine("convert_status", 3, statuses.map(in_types).collect()),
        subroutine("assign_status", 2, assignments.into()),
        subroutine("sync_reg_with_ierror", 2, sync_reg),
        subroutine("find_sentinels", 0, vec!["mpirinitf_".into()]),
    ]
}
