#!/bin/sh
set -eu
cat >main.rs <<'END'
fn main() {
    std::fs::copy("main.rs", "copy.rs").unwrap();
    let child = std::process::Command::new("true").status().unwrap();
    let sum = std::thread::spawn(|| (1..=4).sum::<i32>()).join().unwrap();
    println!("{} {}", child.success(), sum);
}
END
rustc main.rs
./main
