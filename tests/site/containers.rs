//! Programs that were built for an image's own MPICH run on the host's variant, in real Apptainer and Podman.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::{Ran, Run, Scratch, cached, checkout, peer, scratch};

/// Prints the library that each rank runs on, once all have added up their ranks.
const WHICH: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, sum, length;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(library, &length);
    printf("sum %d on %.60s\n", sum, library);
    return MPI_Finalize();
}"#;

/// A profiling library, which must stay in front of the MPI.
const PROFILER: &str = r#"#include <mpi.h>
#include <stdio.h>
int MPI_Finalize(void) { puts("profiled"); return PMPI_Finalize(); }"#;

fn fill(folder: &Path, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("CHECKOUT", checkout(""));
    let ran = shell.envs([("WHICH", WHICH), ("PROFILER", PROFILER)]).run_within(Duration::from_secs(1200));
    assert!(ran.status.success(), "{ran}");
}

const SKELETON: &str = "mkdir -p app dev etc proc sys tmp var/tmp; touch etc/passwd etc/group
    printf '%s\\n' \"$WHICH\" >app/which.c; printf '%s\\n' \"$PROFILER\" >app/profiler.c";

/// A root with glibc 2.28 and conda-forge's MPICH, which its programs name in `DT_RPATH`.
fn old_image() -> PathBuf {
    let script = r#"
        micromamba create -qy -p "$PWD/conda" -c conda-forge mpich=5.0.2 sysroot_linux-64=2.28 bash grep
        sysroot=$PWD/conda/x86_64-conda-linux-gnu/sysroot
        mkdir bin; ln -s ../conda/bin/bash bin/sh; ln -s ../conda/bin/grep bin; ln -s "${sysroot#$PWD/}/lib64" lib64
        flags="--sysroot=$sysroot -B$sysroot/usr/lib64 -L$sysroot/lib64 -Iconda/include -Lconda/lib -Lapp
            -Wl,--disable-new-dtags,-rpath,/conda/lib:/app,--allow-shlib-undefined"
        gcc $flags -shared -fPIC app/profiler.c -o app/libprofiler.so -lmpi
        gcc $flags app/which.c -o app/which -lprofiler -lmpi
        gfortran $flags -DMPIF_H "$CHECKOUT/templates/flows/hello.F90" -o app/fortran -lmpifort -lmpi"#;
    cached("image-glibc-2.28", |folder| fill(folder, &format!("{SKELETON}{script}")))
}

/// A root of this system's packages, with Debian's name for MPICH and no fabric library.
fn debian_image() -> PathBuf {
    let script = r#"
        apt-get -qq download libc6 dash grep libpcre2-8-0 libmpich12 libmpich-dev
        for package in *.deb; do dpkg -x "$package" .; rm "$package"; done
        platform=$(gcc -dumpmachine)
        gcc app/which.c -o app/which "-Iusr/include/$platform/mpich" "usr/lib/$platform/libmpich.so.12" \
            "-Wl,--disable-new-dtags,-rpath,/usr/lib/$platform,--allow-shlib-undefined""#;
    cached("image-debian", |folder| fill(folder, &format!("{SKELETON}{script}")))
}

struct Host {
    scratch: Scratch,
    /// Each variant's own folder and its folder in the export, by name.
    variants: Vec<(String, PathBuf, PathBuf)>,
}

impl Host {
    fn new(stack: &str) -> Host {
        let scratch = scratch();
        scratch.write("weft.toml", format!("[compiler.gcc12]\ncc = 'gcc-12'\nfc = 'gfortran-12'\n{stack}"));
        scratch.weft(&["build", "--prefix", "the root"]).succeeds();
        scratch.weft(&["export", "container", "--prefix", "the root", "--out", "the out"]).succeeds();
        let listed = scratch.weft(&["list", "--json", "--prefix", "the root"]).succeeds().json();
        let variants = listed.as_array().unwrap().iter().map(|variant| {
            let [name, prefix] = ["name", "prefix"].map(|key| variant[key].as_str().unwrap());
            (name.into(), prefix.into(), scratch.join("the out").join(name))
        });
        Host { variants: variants.collect(), scratch }
    }

    /// Runs `script` in `lab`, with the variant whose name holds `part` on the `PATH` and its export in `$EXPORT`.
    #[track_caller]
    fn sh(&self, lab: &str, part: &str, image: &Path, script: &str) -> Ran {
        let apptainer = cached("apptainer", |folder| {
            fill(folder, r#"micromamba create -qy -p "$PWD/conda" -c conda-forge apptainer"#);
        });
        let (_, prefix, export) = self.variants.iter().find(|(name, ..)| name.contains(part)).unwrap();
        let path =
            format!("{}/bin:/usr/bin:/bin:/usr/sbin:{}/conda/bin", prefix.display(), apptainer.display());
        let mut command = Command::new(checkout("tests/lab").join(lab));
        command.args(["sh", "-ec", script]).current_dir(self.scratch.path());
        command
            .env_remove("LD_LIBRARY_PATH")
            .env("PATH", path)
            .env("EXPORT", export)
            .env("IMAGE", image)
            .succeeds()
    }
}

#[track_caller]
fn assert_times(ran: &Ran, line: &str, times: usize) {
    assert_eq!(ran.stdout.matches(line).count(), times, "{ran}");
}

/// Weft's version string starts as MPICH's does, and then names the variant.
#[track_caller]
fn assert_on_weft(ran: &Ran, sum: u32, ranks: usize) {
    assert_times(ran, &format!("sum {sum} on "), ranks);
    assert_times(ran, "(weft-", ranks);
}

#[test]
#[ignore = "installs Apptainer and fills two images: make test-site"]
fn apptainer_runs_an_images_programs_on_the_bound_variant() {
    let host = Host::new("[stack.weft]\nfabrics = ['tcp', 'ofi']");
    let (old, debian) = (old_image(), debian_image());
    let run = |part, image, script| host.sh("loopback-only", part, image, script);
    run("tcp", &old, r#"UCX_TLS=self apptainer exec --userns "$IMAGE" /app/which"#).says("sum 0 on MPICH");

    let ran = run("tcp", &old, r#"mpiexec -n 4 "$EXPORT/apptainer" --userns "$IMAGE" -- /app/which"#);
    assert_on_weft(&ran, 6, 4);
    assert_times(&ran, "profiled", 4);
    run("tcp", &old, r#"mpiexec -n 3 "$EXPORT/apptainer" --userns --containall "$IMAGE" -- /app/fortran 3"#)
        .says("checked: Fortran, 3 ranks");

    // This image has no libfabric, libpmix or libgcc_s, so these need the host's.
    let script = r#"WEFT_TRANSPORTS=ofi WEFT_OFI_PROVIDER=tcp mpiexec -n 2 "$EXPORT/apptainer" --userns "$IMAGE" -- /app/which"#;
    assert_on_weft(&run("ofi", &debian, script), 1, 2);
    let script = r#"for mode in pmi2 pmix; do srun -n 2 --mpi=$mode "$EXPORT/apptainer" --userns "$IMAGE" -- /app/which; done"#;
    assert_on_weft(&host.sh("with-slurm", "tcp", &debian, script), 1, 4);
}

#[test]
#[ignore = "installs Apptainer and MVAPICH: make test-site"]
fn an_adopted_mpi_is_bound_too() {
    let host = Host::new(&format!("[stack.mvapich]\nprefix = '{}'", peer("mvapich").display()));
    let script = r#"export HYDRA_IFACE=lo MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=self,sm
        mpiexec -n 2 "$EXPORT/apptainer" --userns "$IMAGE" -- /app/which"#;
    assert_times(&host.sh("loopback-only", "mvapich", &debian_image(), script), "sum 1 on MVAPICH", 2);
}

#[test]
#[ignore = "needs root, Podman and runc: make test-site"]
fn podman_runs_an_images_program_on_the_bound_variant() {
    let host = Host::new("[stack.weft]\nfabrics = ['tcp']");
    // Podman keeps its state here, and asks for no more than a test may have.
    let folder = host.scratch.path().display();
    let storage =
        format!("[storage]\ndriver = 'vfs'\nrunroot = '{folder}/run'\ngraphroot = '{folder}/store'\n");
    host.scratch.write("storage.conf", storage);
    let engine = "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n\
        [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n";
    host.scratch.write("containers.conf", format!("{engine}tmp_dir = '{folder}/state'\n"));
    let script = r#"export CONTAINERS_CONF=$PWD/containers.conf CONTAINERS_STORAGE_CONF=$PWD/storage.conf
        cp -a "$IMAGE" image
        mpiexec -n 3 "$EXPORT/podman" --rootfs "$PWD/image" -- /app/which"#;
    assert_on_weft(&host.sh("loopback-only", "tcp", &debian_image(), script), 3, 3);
}
