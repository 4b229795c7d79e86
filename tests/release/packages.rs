use super::*;
use crate::support::mpich;

fn package(scratch: &Scratch, formats: &str) -> PathBuf {
    scratch.weft(&["package", "--prefix", "root", "--out", "out", "--format", formats]).succeeds();
    scratch.join("out")
}

/// The one package in `folder` whose name starts and ends so.
fn named(folder: &Path, start: &str, ending: &str) -> PathBuf {
    let mut found = files_in(folder, ending);
    found.retain(|path| path.file_name().unwrap().to_str().unwrap().starts_with(start));
    assert_eq!(found.len(), 1, "{start}*{ending} in {folder:?}");
    found.remove(0)
}

fn dangling_links(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    entries.filter(|path| !path.exists()).collect()
}

#[test]
fn the_tarball_runs_from_a_folder_with_a_space() {
    let scratch = built("");
    let tarball = named(&package(&scratch, "tar"), PACKAGE, ".tar.gz");
    fs::remove_dir_all(scratch.join("root")).unwrap();
    fs::create_dir(scratch.join("a folder")).unwrap();
    scratch.command("tar").args(["-C", "a folder", "-xf"]).arg(tarball).succeeds();

    let bin = scratch.join("a folder/acme").join(HOME).join("bin");
    scratch.command(bin.join("mpicc")).arg(checkout("templates/flows/hello.c")).succeeds();
    scratch
        .command(bin.join("mpiexec"))
        .args(["-n", "4", "./a.out"])
        .env_clear()
        .succeeds()
        .says("C, 4 ranks");
    let load = ". /usr/share/lmod/lmod/init/bash; module use \"$PWD/a folder/acme/modulefiles/lua/Core\"
        module load gcc weft; command -v mpicc";
    scratch.command("bash").args(["-c", load]).succeeds().says(bin.to_str().unwrap());
    assert_eq!(dangling_links(&scratch.join("a folder")), [] as [PathBuf; 0]);
    let login = ". 'a folder/acme/etc/profile.d/weft-login.sh'; weft list; module load gcc weft; weft doctor";
    scratch.command("bash").args(["-ec", login]).succeeds().says(&format!("a folder/acme/{HOME}"));
}

#[test]
#[ignore = "slow: make test-release"]
fn other_folders_times_and_umasks_give_the_same_bytes() {
    let scratch = scratch();
    let both = every_language(config("1.0.0", ""));
    let sums =
        [("one", "022", "UTC"), ("another folder/é", "077", "Asia/Tokyo")].map(|(folder, umask, zone)| {
            scratch.write(format!("{folder}/weft.toml"), &both);
            let script = format!(
                "umask {umask}; sleep 1; $0 build --prefix root && $0 package --prefix root --out out"
            );
            scratch
                .command("sh")
                .args(["-c", &script, WEFT])
                .current_dir(scratch.join(folder))
                .env("TZ", zone)
                .succeeds();
            scratch.read(format!("{folder}/out/SHA256SUMS"))
        });
    assert_eq!(sums[0].lines().count(), 10);
    assert_eq!(sums[0], sums[1]);
}

#[test]
fn source_date_epoch_is_the_packages_only_time() {
    let scratch = built("");
    let package = |time| {
        let mut command =
            scratch.weft(&["package", "--prefix", "root", "--out", "out", "--format", "deb,rpm"]);
        command.env("SOURCE_DATE_EPOCH", time).run()
    };
    assert_eq!(package("yesterday").says("seconds since 1970").status.code(), Some(2));
    assert!(package("1700000000").status.success());
    let out = scratch.join("out");
    let listing =
        scratch.command("dpkg-deb").arg("-c").arg(named(&out, PACKAGE, ".deb")).env("TZ", "UTC").succeeds();
    assert!(
        listing.stdout.lines().all(|line| line.contains("root/root") && line.contains("2023-11-14 22:13"))
    );
    let times = scratch
        .command("rpm")
        .args(["-qp", "--qf", "%{BUILDTIME}\n[%{FILEMTIMES}\n]"])
        .arg(named(&out, PACKAGE, ".rpm"))
        .succeeds();
    assert!(
        times.stdout.lines().all(|time| time == "1700000000") && times.stdout.lines().count() > 10,
        "{times}"
    );
}

#[test]
fn packages_claim_no_system_folder_and_need_only_what_the_system_provides() {
    let stated = "[package.stack.weft]\ndeb_depends = 'ucx >= 1.13'\nrpm_requires = 'ucx(>=1.13)'";
    let scratch = built(&format!("description = {HOSTILE:?}\n{stated}"));
    let out = package(&scratch, "deb,rpm");
    let rpm = |option: &str| {
        scratch.command("rpm").args(["-qp", option]).arg(named(&out, PACKAGE, ".rpm")).succeeds().stdout
    };
    let deb = |field: &str| {
        scratch.command("dpkg-deb").arg("-f").arg(named(&out, PACKAGE, ".deb")).arg(field).succeeds().stdout
    };

    let documents = format!("/usr/share/doc/{PACKAGE}");
    assert!(rpm("--list").lines().all(|path| path.starts_with("/opt/acme") || path.starts_with(&documents)));
    assert_holds(&rpm("--provides"), &format!("libmpi.so.12()(64bit)({PACKAGE})"));
    assert!(rpm("--provides").lines().all(|provided| provided.contains(PACKAGE)));
    assert_holds(&rpm("--requires"), "libc.so.6(GLIBC_2.28)(64bit)");
    assert!(!rpm("--requires").contains("libmpi"));
    assert_holds(&deb("Depends"), "acme-common (>= 1.0.0-1), acme-gcc-module (>= 1.0.0-1), libc6 (>= 2.");
    assert!(!deb("Depends").contains("evil"));
    assert_holds(&deb("Depends"), "ucx (>= 1.13)");
    assert_holds(&rpm("--requires"), "ucx >= 1.13");

    assert_holds(&rpm("--info"), &flat(HOSTILE));
    assert_holds(&deb("Description"), HOSTILE.lines().next().unwrap());
    let bill: Value = serde_json::from_str(&scratch.read("out/acme-1.0.0.cdx.json")).unwrap();
    assert_eq!(bill["components"][0]["description"], HOSTILE);
    let names =
        Vec::from_iter(bill["components"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()));
    assert!(names.contains(&"libc.so.6") && names.contains(&"rustix"), "{names:?}");
    let needs = |index: usize| bill["dependencies"][index]["dependsOn"].to_string();
    assert!(
        !needs(1).contains("cargo/clap@") && needs(2).contains("cargo/clap@"),
        "{}",
        bill["dependencies"]
    );

    let meta = |program, option| {
        let (start, ending) = if program == "rpm" { ("acme-1", ".rpm") } else { ("acme_", ".deb") };
        scratch.command(program).arg(option).arg(named(&out, start, ending)).succeeds()
    };
    meta("rpm", "-qpR").says(&format!("{PACKAGE} = 1.0.0-1")).says("acme-common = 1.0.0-1");
    meta("dpkg-deb", "-f").says(&format!(
        "Depends: {PACKAGE} (= 1.0.0-1), acme-gcc-module (= 1.0.0-1), acme-common (= 1.0.0-1)"
    ));
}

#[test]
fn a_target_whose_glibc_is_too_old_is_refused() {
    let scratch = built("[package]\ntargets = ['debian12', 'rhel7']");
    scratch.weft(&["package", "--prefix", "root", "--out", "out"]).exits(1).says("the target rhel7 has 2.17");
    assert_eq!(files_in(&scratch.join("out"), ""), [] as [PathBuf; 0]);
}

#[test]
fn two_mpis_stay_whole_in_either_order_through_switch_upgrade_and_removal() {
    let scratch = scratch();
    seed(&scratch, "root");
    let other = mpich();
    for version in ["1.0.0", "1.1.0"] {
        scratch.write("weft.toml", config(version, &format!("[stack.mpich]\nprefix = {other:?}")));
        scratch.weft(&["build", "--prefix", "root"]).succeeds();
        scratch.weft(&["package", "--prefix", "root", "--out", version, "--format", "deb"]).succeeds();
    }
    let other_variant = "mpich-5.0.2-gcc-nocuda-native";
    for order in [["acme-weft", "acme-mpich"], ["acme-mpich", "acme-weft"]] {
        let system = scratch.join(order[0]);
        let root = system.join("opt/acme");
        scratch.write(system.join("var/lib/dpkg/status"), "");
        let dpkg = || {
            let mut dpkg = scratch.command("dpkg");
            dpkg.env("PATH", "/usr/sbin:/usr/bin").arg("--root").arg(&system);
            dpkg.args(["--force-depends,not-root,script-chrootless", "--log=/dev/null"]);
            dpkg
        };
        let install = |version: &str| {
            for start in ["acme-common"].into_iter().chain(order) {
                dpkg().arg("-i").arg(named(&scratch.join(version), start, ".deb")).succeeds();
            }
        };
        // What a new login finds: wrapper, launcher, header and library.
        let assert_login_has = |home: &Path| {
            let script = ". opt/acme/etc/profile.d/mpi-selector.sh; command -v mpicc; command -v mpiexec
                mpicc -M \"$0\" | grep -o '[^ ]*/mpi[.]h'; mpicc \"$0\" && ldd a.out | grep -o '/[^ ]*/libmpi.so.12'";
            let found = scratch
                .command("bash")
                .args(["-c", script])
                .arg(checkout("templates/flows/hello.c"))
                .current_dir(&system)
                .succeeds();
            let inside = |path: &&str| Path::new(path).canonicalize().unwrap().starts_with(home);
            assert_eq!(found.stdout.lines().filter(inside).count(), 4, "{found}");
            assert_eq!(dangling_links(&root), [] as [PathBuf; 0]);
        };
        let select = |name| scratch.weft(&["select", "--system", name, "--prefix"]).arg(&root).succeeds();

        install("1.0.0");
        select(other_variant);
        assert_login_has(&other);
        select(VARIANT);
        install("1.1.0");
        assert_login_has(&root.join(HOME));
        dpkg().args(["--purge", PACKAGE]).succeeds();
        assert!(!root.join("etc/mpi-selector/default").exists() && !root.join("weft").exists());
        select(other_variant);
        assert_login_has(&other);
        dpkg().args(["--purge", &format!("acme-{other_variant}"), "acme-common"]).succeeds();
        assert!(!root.exists());
    }
}

#[test]
fn two_modules_never_share_a_package_name() {
    let scratch = built("[compiler.acme-gcc]\ncc = 'gcc'");
    let mut package = scratch.weft(&["package", "--prefix", "root", "--out", "out"]);
    package.exits(2).says("gcc-module would have one package name");
}
