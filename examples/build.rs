//! A build script that optimises each .spv file in `shaders/`. The program then takes one with
//! `include_bytes!(concat!(env!("OUT_DIR"), "/lighting.frag.spv"))`.

use shaderegg::{Optimizer, Target};
use std::path::PathBuf;
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shaders");
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let optimizer = Optimizer::new(Target::Spirv).strip_debug(env::var("PROFILE")? == "release");
    for entry in fs::read_dir("shaders")? {
        let entry = entry?;
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "spv") {
            let name = path.display();
            let result =
                optimizer.run_spirv(&fs::read(&path)?).map_err(|error| format!("{name}: {error}"))?;
            if let Some(reason) = result.unchanged() {
                println!("cargo::warning={name} is left unchanged, because {reason}");
            }
            fs::write(folder.join(entry.file_name()), result.to_spirv())?;
        }
    }
    Ok(())
}
