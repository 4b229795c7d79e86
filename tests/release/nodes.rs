//! A node that has only the packages, and a prefix that can only be read.

use super::*;
use crate::support::Tool;

/// Runs `script` as an ordinary user, with each `(folder, place)` mounted read-only.
fn as_user(scratch: &Scratch, mounts: &[(&str, &str)], shell: &str, script: &str) -> Ran {
    let mount = |(folder, place): &(&str, &str)| format!("mount --bind -o ro {folder} {place}\n");
    let set_up = String::from_iter(mounts.iter().map(mount));
    let set_up = format!("{set_up}exec unshare --map-user=1000 --map-group=1000 {shell} \"$0\"");
    let mut command = scratch.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", &set_up]).arg(scratch.write("script", script));
    command.env("WEFT", WEFT).run()
}

const NODE: &[(&str, &str)] = &[
    ("node/opt", "/opt"),
    ("node/etc/profile.d", "/etc/profile.d"),
    ("node/etc/csh/login.d", "/etc/csh/login.d"),
];

#[track_caller]
fn login(scratch: &Scratch, script: &str) -> Ran {
    let ran = as_user(scratch, NODE, "bash -l", &format!("set -e\n{script}"));
    assert!(ran.status.success(), "{ran}");
    ran
}

#[test]
fn the_users_guide_works_on_a_node_that_has_only_the_packages() {
    let scratch = scratch();
    let own_flow = "[verify.flow.own]\nrun = 'test -f \"$CONFIG_DIR/weft.toml\"'";
    let more = format!("[compiler.other]\ncc = 'gcc-12'\n[package]\nformats = ['deb']\n{QUICK}{own_flow}");
    seed(&scratch, "dist/root");
    release(&scratch, &config("1.0.0", &more), &[], 0);
    let deb = |name: &str| {
        let mut all = files_in(&scratch.join("dist/packages"), ".deb").into_iter();
        all.find(|path| path.to_str().unwrap().contains(&format!("/{name}_"))).unwrap()
    };
    let install = |name: &str| scratch.command("dpkg-deb").arg("-x").arg(deb(name)).arg("node").succeeds();
    install("acme-common");
    install("acme-gcc-module");
    install(PACKAGE);
    fs::remove_dir_all(scratch.join("dist/root")).unwrap();

    let listed = || {
        Vec::from_iter(
            login(&scratch, "weft list --json")
                .json()
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].clone()),
        )
    };
    assert_eq!(listed(), [VARIANT]);
    install("acme-other-module");
    install(&PACKAGE.replace("-gcc-", "-other-"));
    assert_eq!(listed().len(), 2);

    login(&scratch, &format!("weft select {VARIANT}; mpi-selector --query")).says("level:user");
    login(&scratch, &format!("weft doctor; weft verify --variant {VARIANT}; weft notes --out mine"))
        .says("2 passed, 0 failed")
        .says("the configuration's folder, which is not packaged");
    assert_holds(&scratch.read("mine/weft_release_notes.txt"), "c passed");
    let notes = scratch.read("node/opt/acme/notes/weft_release_notes.txt");
    assert_holds(&notes, "own passed");
    assert!(!notes.contains("Run on"), "a date would make the packages differ: {notes}");
    assert!(!scratch.read("node/opt/acme/manifest.json").contains(scratch.path().to_str().unwrap()));

    // An administrator's command finds its own prefix, and leaves the packages' files alone.
    let weft = |arguments: &[&str]| {
        let mut command = scratch.command(scratch.join("node/opt/acme/bin/weft"));
        command.args(arguments);
        command
    };
    let paths = || scratch.command("find").arg("node").succeeds().stdout;
    let before = paths();
    weft(&["select", "--system", VARIANT]).succeeds();
    weft(&["list"]).succeeds().says(&format!("{VARIANT} (default)"));
    weft(&["select", "--system", "--unset"]).succeeds();
    weft(&["verify", "--flow", "module"]).succeeds();
    for arguments in [&["remove", VARIANT][..], &["rollback"], &["build", "--prefix", "node/opt/acme"]] {
        weft(arguments).exits(2).says("installed from packages").says("apt, dnf or zypper");
    }
    weft(&["notes"]).exits(2).says("--out DIR");
    assert_eq!(paths(), before);

    let notices = |folder: &str| scratch.read(format!("node/opt/acme/{folder}/share/doc/NOTICES.txt"));
    let bill: Value = serde_json::from_str(&scratch.read("dist/packages/acme-1.0.0.cdx.json")).unwrap();
    let crates =
        Vec::from_iter(bill["components"].as_array().unwrap().iter().filter(|it| it["purl"].is_string()));
    assert!(crates.iter().any(|it| it["name"] == "clap"));
    let commands = notices(".");
    let headings =
        String::from_iter(commands.split(&"=".repeat(80)).skip(1).step_by(2).map(|it| flat(it) + ", "));
    for component in crates {
        let [name, version] = ["name", "version"].map(|key| component[key].as_str().unwrap());
        assert!(headings.contains(&format!("{name} {version},")), "no licence text for {name}");
    }
    assert_holds(&notices(HOME), "Permission is hereby granted");
    assert!(notices(HOME).contains("rustix") && !notices(HOME).contains("clap"));

    fs::remove_file(scratch.join(".mpi-selector")).unwrap();
    assert_logins_find_the_modules(&scratch);
}

/// With each tool and shell, whether the tool's script comes before the packages' or after.
fn assert_logins_find_the_modules(scratch: &Scratch) {
    for tool in Tool::BOTH {
        let program = tool.program().display().to_string();
        let (sh, csh) = match tool {
            Tool::Lmod => {
                (". /usr/share/lmod/lmod/init/bash".into(), "source /usr/share/lmod/lmod/init/csh".into())
            }
            _ => {
                (format!("eval \"$({program} sh autoinit)\""), format!("eval \"`{program} tcsh autoinit`\""))
            }
        };
        let wanted = format!("path=/site/modules:{}\n", tool.modulepath(Path::new("/opt/acme")).display());
        for name in ["00-modules", "zzz-modules"] {
            // As Red Hat's do, these give the site's folders only to a MODULEPATH that is empty.
            let scripts = [
                (
                    format!("node/etc/profile.d/{name}.sh"),
                    format!("export MODULEPATH=${{MODULEPATH:-/site/modules}}\n{sh}\n"),
                ),
                (
                    format!("node/etc/csh/login.d/{name}"),
                    format!("if (! $?MODULEPATH) setenv MODULEPATH /site/modules\n{csh}\n"),
                ),
            ];
            let scripts = scripts.map(|(path, text)| scratch.write(path, text));
            let script = "echo path=$MODULEPATH\nmodule load gcc weft\nwhich mpicc\nwhich weft\n";
            let in_csh = as_user(scratch, NODE, "tcsh -f", &format!("source /etc/csh.login\n{script}"));
            for ran in [login(scratch, script), in_csh] {
                ran.says(&wanted).says(&format!("/opt/acme/{HOME}/bin/mpicc")).says("/opt/acme/bin/weft");
            }
            scripts.iter().for_each(|path| fs::remove_file(path).unwrap());
        }
    }
}

#[test]
fn a_read_only_prefix_at_another_path_is_verified_and_described_elsewhere() {
    let scratch = built(QUICK);
    scratch.weft(&["verify", "--prefix", "root", "--flow", "module"]).succeeds();
    fs::rename(scratch.join("root"), scratch.join("published")).unwrap();
    let script = format!(
        "export WEFT_PREFIX=/opt
        $WEFT notes --out before; $WEFT list; $WEFT select {VARIANT}
        . /opt/etc/profile.d/mpi-selector.sh
        $WEFT doctor; $WEFT verify --flow c; $WEFT notes --out after; $WEFT notes || echo status $?"
    );
    let ran = as_user(&scratch, &[("published", "/opt")], "bash -e", &script);
    ran.says(&format!("/opt/{HOME}")).says("1 passed, 0 failed").says(".local/state/weft/acme-1.0.0");
    ran.says("with --out DIR").says("status 2");
    assert_holds(&scratch.read("before/weft_release_notes.txt"), "1 passed, 0 failed");
    assert_holds(&scratch.read("after/weft_release_notes.txt"), "2 passed, 0 failed");
}

#[test]
#[ignore = "packages two variants: make test-release"]
fn a_bare_name_loads_the_variant_that_a_node_has() {
    let scratch = scratch();
    scratch.write("site/gcc/12", "#%Module\n");
    let config = config("1.0.0", "[modules]\nsite_path = ['site']");
    let config =
        config.replace("cc = 'gcc'", "cc = 'gcc'\nmodule = 'gcc/12'").replace("['tcp']", "['tcp', 'ofi']");
    scratch.write("weft.toml", config);
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    scratch.weft(&["package", "--prefix", "root", "--out", "out", "--format", "tar"]).succeeds();
    // The tcp variant first, although the ofi one is the default.
    for (tarball, fabric) in files_in(&scratch.join("out"), ".tar.gz").iter().rev().zip(["tcp", "ofi"]) {
        scratch.command("tar").arg("-xf").arg(tarball).succeeds();
        for tool in Tool::BOTH {
            let script = "module use $PWD/site; module load gcc/12 weft; command -v mpicc";
            let ran = tool.shell("bash", &scratch, &scratch.join("acme"), script).succeeds();
            ran.says(&format!("gcc-nocuda-{fabric}/bin/mpicc"));
        }
    }
}
