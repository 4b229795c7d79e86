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

#[test]
fn a_prefix_behind_a_link_keeps_that_name_and_its_programs_outlive_a_move() {
    let scratch = scratch();
    std::fs::create_dir_all(scratch.join("disk1/root")).unwrap();
    let (link, root) = (scratch.join("sw"), scratch.join("sw/root"));
    weft::files::symlink("disk1", &link).unwrap();
    scratch.write("weft.toml", format!("{C_ONLY}{WEFT_TCP}"));
    let built = scratch.weft(&["build", "--prefix", "sw/root"]).succeeds();
    built.says("/sw/root/modulefiles/lua/Core\n");
    let variant = format!("weft-{VERSION}-gcc12-nocuda-tcp");
    scratch.weft(&["select", "--system", &variant, "--prefix", "sw/root"]).succeeds();
    weft::files::symlink(root.join("etc/profile.d/mpi-selector.sh"), &scratch.join("hook.sh")).unwrap();

    let home = root.join(format!("weft/{VERSION}/gcc12-nocuda-tcp"));
    let mpivars = format!(". sw/root/weft/{VERSION}/*/bin/mpivars.sh");
    let modules = "module load gcc12; module load weft";
    for (tool, set_up) in [
        (Tool::Lmod, modules),
        (Tool::EnvironmentModules, modules),
        (Tool::Lmod, &mpivars),
        (Tool::Lmod, ". ./hook.sh"),
    ] {
        let script = format!("{set_up}; mpicc -showme:link");
        let ran = tool.shell("bash", &scratch, &root, &script).succeeds();
        ran.says(&format!("-rpath,{}/lib ", home.display()));
    }
    scratch.command(home.join("bin/mpicc")).arg(home.join("share/examples/hello.c")).succeeds();
    scratch
        .command("sh")
        .args(["-ec", "mv disk1 disk2; ln -sfn disk2 sw; ./a.out"])
        .succeeds()
        .says("rank 0 of 1");
}
