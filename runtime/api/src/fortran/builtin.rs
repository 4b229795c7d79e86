//! Generates the modules' procedures that only Fortran has.

use super::Abilities;

const SIZEOF_BY_DESCRIPTOR: &str = "interface
  subroutine MPI_Sizeof(x, size, ierror) bind(C, name=\"MPI_Sizeof_f08ts\")
    import :: MPI_INTEGER_KIND
    type(*), dimension(..) :: x
    integer(MPI_INTEGER_KIND), intent(out) :: size
    integer(MPI_INTEGER_KIND), optional, intent(out) :: ierror
  end subroutine
end interface
";

/// The types that every compiler has, with their bytes.
const SIZES: [(&str, &str); 10] = [
    ("integer(selected_int_kind(2))", "1"),
    ("integer(selected_int_kind(4))", "2"),
    ("integer(selected_int_kind(9))", "4"),
    ("integer(selected_int_kind(18))", "8"),
    ("real(selected_real_kind(6))", "4"),
    ("real(selected_real_kind(15))", "8"),
    ("complex(selected_real_kind(6))", "8"),
    ("complex(selected_real_kind(15))", "16"),
    ("logical", "4"),
    ("character(len=*)", "len(x)"),
];
/// The highest rank of an array in Fortran 2003.
const MOST_DIMENSIONS: usize = 7;

/// Generates the declaration of `MPI_Sizeof`, and the module procedures behind it. Without descriptors there is one for
/// each type and rank.
pub fn sizeof(abilities: Abilities) -> (String, String) {
    if abilities.c_descriptors {
        return (SIZEOF_BY_DESCRIPTOR.into(), String::new());
    }
    let (mut members, mut private, mut procedures) = (String::new(), String::new(), String::new());
    for (index, (of, bytes)) in SIZES.iter().enumerate() {
        for rank in 0..=MOST_DIMENSIONS {
            let name = format!("sizeof_{index}_{rank}");
            let shape = if rank == 0 { String::new() } else { format!("({}*)", "1, ".repeat(rank - 1)) };
            members += &format!("  module procedure {name}\n");
            private += &format!("private :: {name}\n");
            procedures += &format!(
                "subroutine {name}(x, size, ierror)\n  \
                 {of}, intent(in) :: x{shape}\n  \
                 integer(MPI_INTEGER_KIND), intent(out) :: size\n  \
                 integer(MPI_INTEGER_KIND), optional, intent(out) :: ierror\n  \
                 size = {bytes}\n  \
                 if (present(ierror)) ierror = MPI_SUCCESS\n\
                 end subroutine\n"
            );
        }
    }
    (format!("interface MPI_Sizeof\n{members}end interface\n{private}"), procedures)
}

pub fn sync_reg(abilities: Abilities) -> String {
    let Some(unchecked) = abilities.unchecked else { return "external :: MPI_F_sync_reg\n".into() };
    let buffer = unchecked.declare("buf", ", target");
    format!("interface\n  subroutine MPI_F_sync_reg(buf)\n{buffer}  end subroutine\nend interface\n")
}
