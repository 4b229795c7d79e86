use super::*;
use crate::support::{Tool, scratch};

#[test]
fn a_moved_install_works_with_no_variable_and_remembers_no_old_place() {
    let scratch = scratch();
    let (old, new) = (build(&scratch, &format!("{GCC12}{WEFT_TCP}")), scratch.join("new place"));
    std::fs::rename(&old, &new).unwrap();
    let mut search = scratch.command("grep");
    search.args(["-rlF", "--exclude-dir=.weft", "--exclude-dir=cache"]).arg(&old).arg(&new).exits(1);

    let home = new.join(format!("weft/{VERSION}/gcc12-nocuda-tcp"));
    for name in ["mpicc", "mpif90", "mpiexec"] {
        weft::files::symlink(home.join("bin").join(name), &scratch.join("links").join(name)).unwrap();
    }
    for (bin, wrapper, example) in
        [(home.join("bin"), "mpif90", "hello.f90"), (scratch.join("links"), "mpicc", "hello.c")]
    {
        scratch
            .command(bin.join(wrapper))
            .env_clear()
            .arg(home.join("share/examples").join(example))
            .succeeds();
        scratch
            .command(bin.join("mpiexec"))
            .env_clear()
            .args(["-n", "2", "./a.out"])
            .succeeds()
            .says("rank 1 of 2");
    }
    for tool in Tool::BOTH {
        let script = "module load gcc12; module load weft; mpicc -showme:libdirs";
        tool.shell("bash", &scratch, &new, script).succeeds().says(home.join("lib").to_str().unwrap());
    }
}
