fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=kiln/v1");
    let files = protox::compile(["kiln/v1/linker.proto", "kiln/v1/workers.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(files)?)
}
