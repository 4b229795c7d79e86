//! Allocations and launchers, with scripts that stand in for the schedulers' commands. Each behaves as the real
//! one's source or manual says in the matters of quoting, environment and standard input.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::support::*;

/// Each runs its command here, with `HOST` set to its own name and the host's.
const MOCKS: [(&str, &str); 9] = [
    ("ssh", r#"while [ $# -gt 2 ]; do shift; done; exec env -i HOST="ssh:$1" sh -c "$2""#),
    ("blaunch", r#"HOST="blaunch:$1$LSB_DJOB_TASK_BIND" exec sh -c "$2""#),
    ("qrsh", r#"[ "$1" = -inherit ] && exec env -i HOST="qrsh:$2" TMPDIR="/tmp/$2" sh -c "$3""#),
    (
        "flux",
        r#"case "$1 $2" in
            "getattr security.owner") echo "${OWNER:-$(id -u)}" ;;
            "getattr hostlist") echo 'n[1-3]' ;;
            "resource list") echo "${RESOURCES:-rank0/core[0-1] rank2/core0,gpu[2-3]}" ;;
            exec*) export HOST="flux:${2#--rank=}"; shift 3; exec "$@" >/dev/null ;;
        esac"#,
    ),
    (
        "pbs_tmrsh",
        r#"host=$1; shift
        exec env -i HOST="tm:$host" PBS_JOBCOOKIE="${OTHER_COOKIE:-$PBS_JOBCOOKIE}" "$@" </dev/null >/dev/null 2>&1"#,
    ),
    (
        "pbsdsh",
        r#"node=$2; shift 3; exec env -i HOST="dsh:$node" PBS_JOBCOOKIE="$PBS_JOBCOOKIE" "$@" </dev/null >/dev/null"#,
    ),
    ("pbs_attach", r#"echo "$1 $2 $3" >>attached"#),
    ("squeue", r#"echo "7 N/A $JOB_GPUS""#),
    (
        "srun",
        r#"{ echo "$*" | grep -oE -e '--(het|gpus)[^ ]*'; env | grep -E 'GPU|TRES|SRUN_|EXTERNAL'; } | sort >>step
        while [ "${1#--}" != "$1" ]; do
            [ "${1#--nodelist=}" = "$1" ] || export SLURMD_NODENAME="${1#*=}" HOST="srun:${1#*=}"
            shift
        done
        exec "$@""#,
    ),
];
const WHERE: &str = "echo $PMI_RANK=$HOST";
const LSF: &str = "LSB_JOBID=7|LSB_MCPU_HOSTS=a 2 b 1 ";
const GRID_ENGINE: &str = "JOB_ID=7|PE_HOSTFILE=pe";
const PBS: &str = "PBS_JOBID=7.pbs|PBS_JOBCOOKIE=hush|PBS_NODEFILE=7.pbs";
const SLURM: &str = "SLURM_JOB_ID=7|SLURM_JOB_NODELIST=a|SLURM_TASKS_PER_NODE=2";

struct Site(TempDir);

impl Site {
    fn new() -> Site {
        // The blank shows whether each launcher's arguments are quoted as it needs.
        let site = Site(tempfile::Builder::new().prefix("a site").tempdir().unwrap());
        for (name, script) in MOCKS {
            write_script(&site.0.path().join(name), &format!("#!/bin/sh\n{script}"));
        }
        let mut copy = clean("sh");
        run(copy.args(["-c", r#"ln "$0" "$1" 2>/dev/null || cp "$0" "$1""#, MPIEXEC]).arg(site.0.path()))
            .lines();
        site.write("pe", "\u{feff}a.lab 2 all.q@a.lab UNDEFINED\r\n\r\nb.lab\t1 all.q@b.lab <NULL> \r\n");
        site.write("7.pbs", "127.0.0.2\n127.0.0.2\n127.0.0.3\n");
        site
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// What the mocks have recorded since the last call.
    fn take(&self, name: &str) -> String {
        let text = fs::read_to_string(self.0.path().join(name)).unwrap();
        self.write(name, "");
        Vec::from_iter(text.lines()).join(" ")
    }

    /// `variables` looks like `A=1|B=2`.
    fn job(&self, variables: &str, options: &str, script: &str) -> Command {
        let mut command = clean(self.0.path().join("mpiexec"));
        command.args(job(options, script).get_args()).current_dir(&self.0);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        command.envs(variables.split('|').filter_map(|variable| variable.split_once('=')));
        command
    }

    fn run(&self, variables: &str, options: &str, script: &str) -> Ran {
        run(&mut self.job(variables, options, script))
    }

    #[track_caller]
    fn prints(&self, variables: &str, options: &str, script: &str, expected: &str) {
        assert_eq!(self.run(variables, options, script).lines().join(" "), expected, "{variables} {options}");
    }
}

#[test]
fn each_scheduler_gives_its_hosts_and_its_launcher() {
    let site = Site::new();
    site.write("lsf", "a\na\nb\n");
    let by_blaunch = "0=blaunch:a 1=blaunch:a 2=blaunch:b";
    let het = "SLURM_JOB_ID=7|SLURM_HET_SIZE=2|SLURM_JOB_NODELIST=a|SLURM_JOB_NODELIST_HET_GROUP_0=a|\
               SLURM_JOB_NODELIST_HET_GROUP_1=b|SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1=2";
    for (variables, expected) in [
        (&*format!("{LSF}|LSB_DJOB_TASK_BIND=Y|LSB_DJOB_RANKFILE=on-another-host"), by_blaunch),
        ("LSB_DJOB_HOSTFILE=lsf", by_blaunch),
        ("LSB_DJOB_RANKFILE=lsf", by_blaunch),
        ("LSB_HOSTS=a a b", by_blaunch),
        ("LSB_MCPU_HOSTS=b 1 a 2|LSB_DJOB_RANKFILE=lsf", by_blaunch),
        ("LSB_MCPU_HOSTS=localhost 1 b 1|LSB_DJOB_RANKFILE=lsf", "0= 1=blaunch:b"),
        (GRID_ENGINE, "0=qrsh:a.lab 1=qrsh:a.lab 2=qrsh:b.lab"),
        (&format!("{LSF}|FLUX_URI=local://x|HYDRA_BOOTSTRAP=slurm"), "0=flux:0 1=flux:0 2=flux:2"),
        ("FLUX_URI=local://x|OWNER=another", "0="),
        (PBS, "0=tm:127.0.0.2 1=tm:127.0.0.2 2=tm:127.0.0.3"),
        (het, "0=srun:a 1=srun:b 2=srun:b"),
    ] {
        site.prints(variables, "", WHERE, expected);
    }
    assert_eq!(site.take("step").matches("--het-group=").count(), 2);
    site.prints("", "-hostfile pe", WHERE, "0=ssh:a.lab 1=ssh:a.lab 2=ssh:b.lab");
    site.prints(GRID_ENGINE, "-host b:1", WHERE, "0=qrsh:b.lab");
    site.prints(GRID_ENGINE, "-host b.other:1,c:1", WHERE, "0=ssh:b.other 1=ssh:c");
}

#[test]
fn options_and_variables_of_hydra_and_intel_mpi_choose() {
    let site = Site::new();
    write_script(&site.0.path().join("rsh"), "#!/bin/sh\nHOST=\"rsh:$1:$2\" exec sh -c \"$3\"");
    let exported = "HYDRA_BOOTSTRAP=slurm|HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher";
    for (variables, options, expected) in [
        (LSF, "-launcher ssh", "ssh:a"),
        (&*format!("{LSF}|HYDRA_BOOTSTRAP=lsf|HYDRA_BOOTSTRAP_EXEC=blaunch"), "-launcher ssh", "ssh:a"),
        (&*format!("{LSF}|HYDRA_LAUNCHER=ssh|HYDRA_LAUNCHER_EXTRA_ARGS=-q"), "-launcher lsf", "blaunch:a"),
        (LSF, "-r ssh", "ssh:a"),
        (LSF, "-launcher-exec ./ssh", "ssh:a"),
        (LSF, "-bootstrap rsh -bootstrap-exec-args -8", "rsh:-8:a"),
        (LSF, "-rmk user", ""),
        ("", "-bootstrap lsf -host c", "blaunch:c"),
        (&format!("{LSF}|HYDRA_LAUNCHER=ssh"), "-launcher lsf", "blaunch:a"),
        (&format!("{LSF}|{GRID_ENGINE}"), "-rmk sge", "qrsh:a.lab"),
        (&format!("{LSF}|{GRID_ENGINE}|HYDRA_RMK=sge"), "", "qrsh:a.lab"),
        ("COBALT_NODEFILE=pe", "-rmk cobalt", "ssh:a.lab"),
        (&format!("{SLURM}|{exported}"), "", "srun:a"),
        (&format!("{SLURM}|{exported}"), "-host c", "ssh:c"),
        (&format!("{SLURM}|{exported}|I_MPI_HYDRA_BOOTSTRAP=ssh"), "", "ssh:a"),
        (
            &format!("{PBS}|I_MPI_HYDRA_BOOTSTRAP=rsh|I_MPI_HYDRA_BOOTSTRAP_EXEC=pbs_tmrsh"),
            "",
            "tm:127.0.0.2",
        ),
        (PBS, "-launcher-exec pbsdsh -host 127.0.0.3", "dsh:2"),
    ] {
        site.prints(variables, &format!("{options} -n 1"), WHERE, &format!("0={expected}"));
    }
    site.run("", "-launcher pdsh", "").fails(2, "-launcher: \"pdsh\" is not one of ssh, rsh, slurm");
    site.run("", "-rmk oar", "").fails(2, "-rmk: \"oar\" is not one of slurm");
    site.run("HYDRA_LAUNCHER=ll", "", "").fails(0, "ignoring HYDRA_LAUNCHER=ll");
}

#[test]
fn an_allocation_that_cannot_be_read_draws_one_notice() {
    let site = Site::new();
    for (variables, why) in [
        ("LOADL_STEP_ID=7", "LoadLeveler; give -hostfile FILE"),
        ("COBALT_NODEFILE=pe", "Cobalt; give -hostfile $COBALT_NODEFILE"),
        ("OAR_NODEFILE=pe", "OAR"),
        ("_CONDOR_NPROCS=2", "HTCondor"),
        ("PJM_JOBID=7", "PJM"),
        ("SLURM_JOB_ID=7", "SLURM_JOB_NODELIST is not"),
        ("LSB_JOBID=7", "LSB_MCPU_HOSTS is not"),
        ("PBS_JOBID=7", "PBS_NODEFILE is not"),
        ("JOB_ID=7|NHOSTS=2", "PE_HOSTFILE is not"),
        ("PE_HOSTFILE=absent", "absent, which only the job's first host has"),
        ("FLUX_URI=x|PATH=/usr/bin:/bin", "FLUX_URI is set but flux "),
        (&format!("{LSF}|FLUX_URI=x|FLUX_JOB_ID=f7|FLUX_JOB_NNODES=2"), "a task of flux run"),
    ] {
        let ran = site.run(variables, "-n 2", "");
        ran.fails(0, "mpiexec: this job runs on this host alone, since ");
        assert!(ran.stderr.contains(why) && ran.stderr.lines().count() == 1, "{ran:?}");
    }
    site.write("here", "localhost\n");
    for (variables, options) in [
        ("OAR_NODEFILE=pe", "-q"),
        ("OAR_NODEFILE=pe", "-hostfile pe"),
        ("OAR_NODEFILE=here", ""),
        ("_CONDOR_NPROCS=1", ""),
        ("JOB_ID=7|NHOSTS=1", ""),
    ] {
        site.prints(variables, options, "", "");
    }
    site.run(&format!("{SLURM}(x3)"), "", "").fails(0, "SLURM_TASKS_PER_NODE does not fit the hosts");
    site.run(&format!("{SLURM}|SLURM_HET_SIZE=2"), "", "").fails(0, "_HET_GROUP_0 is not set");
}

#[test]
fn a_malformed_allocation_starts_nothing() {
    let site = Site::new();
    site.write("wrong", "a 2 all.q@a UNDEFINED\nb 2x all.q@b UNDEFINED\n");
    site.write("short", "a 2\nb\n");
    site.write("empty", "\n");
    for (variables, message) in [
        ("PE_HOSTFILE=wrong", "PE_HOSTFILE: wrong:2: \"2x\" is not a number"),
        ("PE_HOSTFILE=short", "short:2: the host is not followed by its number of slots"),
        ("PE_HOSTFILE=empty", "empty names no host"),
        ("PE_HOSTFILE=.", "PE_HOSTFILE: cannot read ."),
        ("LSB_MCPU_HOSTS=a 2 b", "LSB_MCPU_HOSTS: its last host has no number"),
        ("LSB_MCPU_HOSTS=a b 2", "LSB_MCPU_HOSTS: \"b\" is not a number"),
        ("LSB_HOSTS=a -n", "LSB_HOSTS: \"-n\" is not a host name"),
        ("LSB_DJOB_HOSTFILE=wrong", "LSB_DJOB_HOSTFILE: wrong:2: "),
        ("LSB_HOSTS=a|LSB_AFFINITY_HOSTFILE=wrong", "LSB_AFFINITY_HOSTFILE: wrong:2: "),
        ("PBS_NODEFILE=wrong", "PBS_NODEFILE: wrong:2: "),
        ("FLUX_URI=x|RESOURCES=rank3/core0", "flux resource list: rank3/core0 is not like"),
        (&format!("{SLURM}(y2)"), "SLURM_TASKS_PER_NODE: "),
        (&format!("{SLURM}|SLURM_HET_SIZE=two"), "SLURM_HET_SIZE: \"two\" is not a number"),
    ] {
        let ran = site.run(variables, "", "echo started");
        ran.fails(2, message);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn what_a_scheduler_gives_one_host_does_not_reach_the_others() {
    let site = Site::new();
    let script = "echo $CUDA_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES/$TEXT";
    for (variables, options, expected) in [
        (LSF, "-host localhost:1,b:1", "//a b 1/1/a b"),
        (LSF, "-host b:1 -x CUDA_VISIBLE_DEVICES", "1//a b"),
        (GRID_ENGINE, "-n 1", "//a b"),
        (PBS, "-n 1", "//a b"),
        ("PBS_NODEFILE=pe", "-n 1", "//a b"),
        ("FLUX_URI=x", "", "//a b //a b 2,3//a b"),
        ("", "-host a", "1/1/a b"),
        ("CUDA_VISIBLE_DEVICES=GPU-8f2e", "-host a", "/1/a b"),
    ] {
        let variables = format!("CUDA_VISIBLE_DEVICES=1|ROCR_VISIBLE_DEVICES=1|TEXT=a b|{variables}");
        site.prints(&variables, options, script, expected);
    }
    site.prints(&format!("{GRID_ENGINE}|TMPDIR=/tmp"), "-n 1", "echo $TMPDIR", "/tmp/a.lab");
}

#[test]
fn ranks_keep_to_the_processors_of_lsfs_affinity_file() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let last = (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&processor| allowed.is_set(processor)).unwrap();
    let site = Site::new();
    site.write("affinity", &format!("localhost {last} 0 1\nb {last}\n"));
    let variables = "LSB_HOSTS=localhost b|LSB_AFFINITY_HOSTFILE=affinity";
    let script = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status";
    site.prints(variables, "", script, &format!("{last} {last}"));
}

#[test]
fn srun_is_not_told_how_to_shape_tasks_but_the_ranks_are() {
    let site = Site::new();
    let shaping = "SLURM_GPUS=2|SLURM_GPUS_PER_TASK=1|SLURM_NTASKS_PER_GPU=1|SLURM_TRES_BIND=gres/gpu:per_task:1|\
                   SLURM_GPU_BIND_HET_GROUP_0=closest|SRUN_OUTPUT=log";
    let script = "echo $SLURM_GPUS$SRUN_OUTPUT$SLURM_EXTERNAL_LAUNCHER";
    for (more, expected) in [
        ("", "SLURM_EXTERNAL_LAUNCHER=1"),
        ("JOB_GPUS=gres:gpu:1", "--gpus-per-socket=1 JOB_GPUS=gres:gpu:1 SLURM_EXTERNAL_LAUNCHER=1"),
        (
            "JOB_GPUS=gres/gpu=1|OMPI_MCA_plm_slurm_args=--external-launcher",
            "JOB_GPUS=gres/gpu=1 SLURM_EXTERNAL_LAUNCHER=1",
        ),
    ] {
        site.prints(&format!("{SLURM}|{shaping}|{more}"), "-q", script, "2log 2log");
        assert_eq!(site.take("step"), expected);
    }
}

/// This srun copies its input to both hosts, and stalls as the real one does when either stops reading.
#[test]
fn lookups_that_a_stopped_proxy_does_not_read_end_no_job() {
    let site = Site::new();
    let srun = r#"#!/bin/bash
        while [[ $1 == --* ]]; do shift; done
        tee -p >(SLURMD_NODENAME=b exec "$@" >&2) | SLURMD_NODENAME=a "$@""#;
    write_script(&site.0.path().join("srun"), srun);
    let script = r#"init
        ((PMI_RANK)) && for key in {1..200}; do ask cmd=put key=k$key value=$(printf %01000d); done
        barrier
        ((PMI_RANK)) && kill -STOP $PPID && touch stopped && sleep 5 && kill -CONT $PPID
        until [ -e stopped ]; do sleep 0.01; done
        for key in {1..200}; do ask cmd=get key=k$key; ((${#answer} > 1000)) || exit 9; done
        barrier; echo through; finalize"#;
    let variables =
        "SLURM_JOB_ID=7|SLURM_JOB_NODELIST=a,b|SLURM_TASKS_PER_NODE=1,1|WEFT_HOST_TIMEOUT_SECONDS=3";
    site.prints(variables, "", script, "through through");
}

#[test]
fn bytes_cross_pbss_call_back_unchanged() {
    let site = Site::new();
    let text: String = (0..100_000).map(|number| format!("{number}\0\n")).collect();
    site.write("input", &text);
    let ran =
        run(site.job(PBS, "--stdin 2", "cat").stdin(fs::File::open(site.0.path().join("input")).unwrap()));
    assert_eq!((ran.status, &*ran.stderr), (0, ""));
    assert!(ran.stdout == text);
}

#[test]
fn pbss_cookie_does_not_cross_the_link() {
    // ssh stands in here, so a rank could have the cookie only from the link.
    let variables = format!("{PBS}|OTHER_COOKIE=of another job|PASSED=on");
    let ran = Site::new().run(&variables, "-n 1", "echo $PASSED ${PBS_JOBCOOKIE-none}");
    assert_eq!((ran.status, &*ran.stdout), (0, "on none\n"));
}

#[test]
fn ssh_stands_in_for_a_task_manager_that_cannot_serve() {
    let site = Site::new();
    site.write("copy", "127.0.0.2\n127.0.0.3\n");
    for (variables, notice) in [
        ("OTHER_COOKIE=of another job", "did not call back"),
        ("PBS_JOBCOOKIE=", "PBS_JOBCOOKIE is not set, so ranks start by ssh"),
        ("PBS_NODEFILE=copy", "not the file that PBS wrote"),
    ] {
        let ran = site.run(&format!("{PBS}|{variables}"), "-ppn 1 -n 2", WHERE);
        ran.fails(0, notice);
        assert_eq!((ran.stderr.lines().count(), ran.stdout.matches("=ssh:").count()), (1, 2), "{ran:?}");
        assert_eq!(site.take("attached"), "-j 7.pbs -p -j 7.pbs -p");
    }
    let ran = site.run(&format!("{PBS}|OTHER_COOKIE=of another job"), "-launcher pbs -n 1", WHERE);
    ran.fails(1, "cannot reach 127.0.0.2 through PBS's task manager");
}

#[test]
fn a_launcher_that_fails_or_is_missing_gets_its_own_hint() {
    let site = Site::new();
    for name in ["srun", "blaunch", "qrsh"] {
        write_script(&site.0.path().join(name), "#!/bin/sh\nexit 1");
    }
    for (variables, hint) in [(SLURM, "see srun's"), (LSF, "see blaunch's"), (GRID_ENGINE, "see qrsh's")] {
        site.run(variables, "-n 1", "").fails(1, &format!("no proxy started; {hint}"));
    }
    fs::remove_file(site.0.path().join("blaunch")).unwrap();
    site.run(LSF, "", "").fails(0, "blaunch is not on PATH, so ranks start by ssh");
    site.run(LSF, "-launcher lsf", "").fails(2, "blaunch is not on PATH; choose another -launcher");
}

/// The warning before a time limit goes to the task, to its group, to `mpiexec` too, or to every process.
#[test]
fn a_warning_reaches_each_rank_once() {
    let site = Site::new();
    let script =
        "trap 'echo warned' USR1; trap exit USR2; echo $$; while :; do sleep 9 & wait; done 2>/dev/null";
    let once = |receivers: &str| {
        let mut running = start(&mut site.job(SLURM, "", script));
        let ranks = running.pids(2);
        let agent = state(ranks[0]).unwrap().1;
        let task = state(agent).unwrap().1;
        // It then finds the copies together, however long they take to send.
        signal(agent, Signal::STOP);
        for receiver in receivers.split(' ') {
            match receiver {
                "task" => signal(task, Signal::USR1),
                "group" => kill_process_group(Pid::from_raw(task).unwrap(), Signal::USR1).unwrap(),
                "mpiexec" => signal(running.pid(), Signal::USR1),
                "agent" => signal(agent, Signal::USR1),
                _ => ranks.iter().for_each(|&rank| signal(rank, Signal::USR1)),
            }
        }
        signal(agent, Signal::CONT);
        assert_eq!([running.read_until(b'\n'), running.read_until(b'\n')], ["warned\n"; 2]);
        // Any further copy would be passed on no later than this.
        signal(running.pid(), Signal::USR2);
        assert_eq!(running.finish().stdout, "", "{receivers}");
    };
    std::thread::scope(|scope| {
        for receivers in ["task", "group", "agent", "task mpiexec", "task agent mpiexec ranks"] {
            scope.spawn(move || once(receivers));
        }
    });
}
