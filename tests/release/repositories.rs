//! Signing, and what the repositories hold from run to run. tests/site has the package managers themselves.

use super::*;

const SIGNED: &str = "[package]\nformats = ['deb', 'rpm']\nrepositories = true\nsign = 'first'";
const PACKAGE_IT: &[&str] = &["package", "--prefix", "root", "--out", "out"];

fn build(scratch: &Scratch, version: &str, more: &str) {
    scratch.write("weft.toml", config(version, more));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
}

/// Follows each chain of trust from the published key to every package, and gives the releases that both hold.
#[track_caller]
fn releases(scratch: &Scratch, out: &str) -> Vec<String> {
    let script = r#"
        work=$(mktemp -d -p "$PWD"); cd "$0/repositories"
        gpg --homedir "$work" --dearmor <apt/acme.asc >"$work/key.gpg"
        (cd apt/*/dists/acme; gpgv --keyring "$work/key.gpg" Release.gpg Release
         gpgv --keyring "$work/key.gpg" --output - InRelease | awk '/^ /{print $1 "  " $3}' | sha256sum -c >&2)
        (cd apt/*/; awk '/^Filename/{f=$2} /^SHA256/{print $2 "  " f}' dists/acme/main/*/Packages | sha256sum -c)
        rpmkeys --dbpath "$work" --import dnf/acme.asc
        cd dnf/*/; gpgv --keyring "$work/key.gpg" repodata/repomd.xml.asc repodata/repomd.xml
        zcat $(grep -o 'repodata/[^"]*primary[^"]*' repodata/repomd.xml) | grep -o 'pool/[^"]*' |
            xargs rpmkeys --dbpath "$work" --define '_pkgverify_level all' --checksig"#;
    let ran = scratch.command("bash").args(["-eo", "pipefail", "-c", script, out]).succeeds();
    let [debs, rpms] = [".deb: OK", ".rpm: digests signatures OK"].map(|ending| {
        let whole = ran.stdout.lines().filter(|line| line.ends_with(ending) && line.contains(PACKAGE));
        Vec::from_iter(whole.map(|line| line.split('/').nth(1).unwrap().to_owned()))
    });
    assert_eq!(debs, rpms, "{ran}");
    debs
}

#[test]
fn packages_checksums_and_repositories_are_signed() {
    let scratch = scratch();
    scratch.make_key("first", "rsa2048", &[]);
    build(&scratch, "1.0.0", &format!("{SIGNED}\nrepository_url = 'https://hpc.example.org/mpi/'"));
    scratch.weft_with_keys(PACKAGE_IT).succeeds().says("out/repositories/dnf/acme.repo");
    assert_eq!(releases(&scratch, "out"), ["acme-1.0.0"]);
    let checksums = "cd out; gpg --verify SHA256SUMS.asc SHA256SUMS && sha256sum -c SHA256SUMS";
    scratch.with_keys("sh").args(["-c", checksums]).succeeds().says("acme.asc: OK").says(".rpm: OK");
    assert_holds(
        &scratch.read("out/repositories/apt/acme.sources"),
        "URIs: https://hpc.example.org/mpi/apt/$(ARCH)",
    );
    assert_holds(
        &scratch.read("out/repositories/dnf/acme.repo"),
        "gpgkey=https://hpc.example.org/mpi/dnf/acme.asc",
    );
}

#[test]
#[ignore = "slow: make test-release"]
fn an_earlier_package_that_has_changed_stops_the_run_and_nothing_is_written() {
    let scratch = scratch();
    scratch.make_key("first", "rsa2048", &[]);
    build(&scratch, "1.0.0", SIGNED);
    scratch.weft_with_keys(PACKAGE_IT).succeeds();

    // By the time that it is found, apt's part is ready.
    let listing =
        || scratch.command("sh").args(["-c", "find out -type f | sort | xargs sha256sum"]).succeeds().stdout;
    let pool = format!("out/repositories/dnf/{}/pool/acme-1.0.0", std::env::consts::ARCH);
    fs::write(&files_in(&scratch.join(&pool).join("1"), ".rpm")[0], "changed").unwrap();
    let before = listing();
    build(&scratch, "1.1.0", SIGNED);
    scratch.weft_with_keys(PACKAGE_IT).exits(1).says("has changed since it was published").says(&pool);
    assert_eq!(listing(), before);
}

#[test]
fn a_key_that_cannot_serve_is_reported_before_anything_is_built() {
    let scratch = scratch();
    scratch.make_key("modern", "ed25519", &[]);
    scratch.make_key("modern twin", "ed25519", &[]);
    scratch.make_key("curve", "ed25519", &[]);
    scratch.make_key("lapsed", "ed25519", &["--faked-system-time=20200101T000000"]);
    scratch.make_key("ancient", "rsa2048", &["--cert-digest-algo=SHA1"]);
    for (settings, cause) in [
        ("sign = 'absent'", "gpg --list-secret-keys"),
        ("sign = '--version'", "gpg --list-secret-keys"),
        ("sign = 'modern'", "2 secret keys have that name"),
        ("sign = 'curve'", "needs an RSA key"),
        ("sign = 'lapsed'", "has expired"),
        ("sign = 'ancient'", "SHA-1"),
        ("sign = ''", "names no key"),
        ("repositories = true\nformats = ['tar']", "holds debs or rpms, and none is made"),
        ("repository_url = 'https://hpc.example.org'", "add `repositories = true`"),
        ("repository_url = \"https://a\\ngpgcheck=0\"\nrepositories = true", "not the URL of a folder"),
    ] {
        scratch.write("weft.toml", config("1.0.0", &format!("[package]\n{settings}")));
        scratch.weft_with_keys(&["release"]).exits(2).says(cause).says("weft.toml:9");
        assert!(!scratch.join("dist").exists());
    }
}

#[test]
#[ignore = "slow: make test-release"]
fn releases_are_kept_through_repeats_new_folders_a_new_key_and_withdrawal() {
    let scratch = scratch();
    scratch.make_key("first", "rsa2048", &[]);
    scratch.make_key("second", "rsa2048", &[]);
    let release = |version, more: &str, arguments: &[&str]| {
        scratch.write("weft.toml", config(version, &format!("{more}\n{QUICK}")));
        scratch.weft_with_keys(&["release"]).args(arguments).succeeds()
    };
    release("1.0.0", SIGNED, &[]);
    release("1.1.0", SIGNED, &[]);
    assert_eq!(releases(&scratch, "dist/packages"), ["acme-1.0.0", "acme-1.1.0"]);
    release("1.1.0", &format!("description = 'again'\n{SIGNED}"), &[]).says("has been replaced");
    assert_eq!(releases(&scratch, "dist/packages"), ["acme-1.0.0", "acme-1.1.0"]);
    let pool = format!("packages/repositories/dnf/{}/pool", std::env::consts::ARCH);
    assert_eq!(files_in(&scratch.join("dist").join(&pool).join("acme-1.1.0"), "").len(), 1);

    let rekeyed = SIGNED.replace("first", "second");
    release("1.2.0", &rekeyed, &["--out", "next", "--previous", "dist"]).says("key has changed");
    assert_eq!(releases(&scratch, "next/packages"), ["acme-1.0.0", "acme-1.1.0", "acme-1.2.0"]);

    // A copy that followed the links serves as well.
    let withdraw = "cp -rL next/packages copy && rm -r copy/repositories/*/*/pool/acme-1.0.0";
    scratch.command("sh").args(["-c", withdraw]).succeeds();
    let package =
        || scratch.weft_with_keys(&["package", "--prefix", "next/root", "--out", "copy"]).succeeds();
    package();
    let again = package();
    assert!(!again.stderr.contains("replaced"), "{again}");
    assert_eq!(releases(&scratch, "copy"), ["acme-1.1.0", "acme-1.2.0"]);
}

#[test]
#[ignore = "slow: make test-release"]
fn a_run_killed_at_any_rename_leaves_working_repositories() {
    let scratch = scratch();
    scratch.make_key("first", "rsa2048", &[]);
    build(&scratch, "1.0.0", SIGNED);
    scratch.weft_with_keys(PACKAGE_IT).succeeds();
    // The same version with other contents, so that the old files must go.
    build(&scratch, "1.0.0", &format!("description = 'again'\n{SIGNED}"));
    fs::rename(scratch.join("out"), scratch.join("first")).unwrap();

    let traced = |options: &[&str]| {
        scratch.command("sh").args(["-c", "rm -rf out; cp -a first out"]).succeeds();
        let mut strace = scratch.with_keys("strace");
        strace.args(["-o", "trace", "-e", "trace=/^rename"]).args(options).arg(WEFT).args(PACKAGE_IT).run()
    };
    assert!(traced(&[]).status.success());
    let trace = scratch.read("trace");
    let mut counts = std::collections::BTreeMap::new();
    let mut kills = 0;
    for (call, arguments) in trace.lines().filter_map(|line| line.split_once('(')) {
        let count = counts.entry(call).or_insert(0);
        *count += 1;
        let target = arguments.split('"').nth(3).unwrap();
        if ["/pool/", "/metadata/", "/dists", "/repodata", ".repo"].iter().any(|part| target.contains(part))
            && !target.contains(".draft")
        {
            assert!(!traced(&["-e", &format!("inject={call}:signal=KILL:when={count}")]).status.success());
            assert_eq!(releases(&scratch, "out"), ["acme-1.0.0"], "killed at {target}");
            kills += 1;
        }
    }
    assert_eq!(kills, 7);
    scratch.weft_with_keys(PACKAGE_IT).succeeds();
    assert_eq!(releases(&scratch, "out"), ["acme-1.0.0"]);
    assert_eq!(
        scratch
            .command("find")
            .args(["out/repositories", "-name", "*.rpm"])
            .succeeds()
            .stdout
            .lines()
            .count(),
        4
    );
}
