//! `include_dir!` does not tell cargo what it embeds.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rerun-if-changed=targets");
    println!("cargo::rerun-if-changed=src/report/templates");
}
