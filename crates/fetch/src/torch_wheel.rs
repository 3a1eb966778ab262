//! Unpacks what a build needs of torch's wheel: about 100 MB of its 1 to 2 GB. That torch cannot be imported.

use cubinet_base::paths;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf, pod};
use regex::bytes::Regex;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

/// Those that an extension links with.
const LIBRARIES: [&str; 6] = ["c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python"];

/// Besides the headers. They tell the release, its CUDA and its C++ standard.
const DESCRIPTIONS: [&str; 2] = ["torch/version.py", "torch/utils/cpp_extension.py"];

/// In the unpacked `torch`: the name under which its pybind11 shares types with extensions.
pub const PYBIND11_NAME: &str = "pybind11-internals.txt";

pub fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut wheel = zip::ZipArchive::new(BufReader::new(File::open(archive)?))?;
    let pattern = Regex::new(r"__pybind11_internals_v(?-u:\w)+__").map_err(io::Error::other)?;
    for index in 0..wheel.len() {
        let mut file = wheel.by_index(index)?;
        let Some(place) = file.enclosed_name().filter(|place| !paths::text(place).is_empty()) else { continue };
        let name = paths::text(&place);
        let library = name.strip_prefix("torch/lib/lib").and_then(|rest| rest.strip_suffix(".so"));
        let is_library = library.is_some_and(|library| LIBRARIES.contains(&library));
        let is_wanted = is_library || name.starts_with("torch/include/") || DESCRIPTIONS.contains(&name.as_str());
        if !is_wanted || !file.is_file() {
            continue;
        }
        let path = folder.join(place);
        paths::create_parent(&path)?;
        io::copy(&mut file, &mut File::create(&path)?)?;
        if library == Some("torch_python") {
            let bytes = fs::read(&path)?;
            let found = pattern.find(&bytes).map_or(&[][..], |found| found.as_bytes());
            fs::write(folder.join("torch").join(PYBIND11_NAME), found)?;
        }
        if is_library {
            let interface = interface_of(File::open(&path)?).map_err(io::Error::other)?;
            fs::write(&path, interface)?;
        }
    }
    Ok(())
}

/// A copy of a shared library that serves only a linker: it has the symbols with their versions, and no code.
fn interface_of(library: File) -> object::Result<Vec<u8>> {
    let data = &ReadCache::new(library);
    let mut header = *elf::FileHeader64::<LE>::parse(data)?;
    let (mut sections, names) = (header.section_headers(LE, data)?.to_vec(), header.shstrndx(LE, data)? as usize);
    let kinds = [elf::SHT_DYNSYM, elf::SHT_DYNAMIC, elf::SHT_GNU_VERSYM, elf::SHT_GNU_VERDEF, elf::SHT_GNU_VERNEED];
    let symbols = sections.iter().find(|section| section.sh_type(LE) == elf::SHT_DYNSYM);
    let strings = symbols.map(|section| section.sh_link(LE) as usize);
    let mut bytes = vec![0; size_of_val(&header)];
    for (index, section) in sections.iter_mut().enumerate().skip(1) {
        let is_kept = kinds.contains(&section.sh_type(LE)) || index == names || Some(index) == strings;
        let contents = if is_kept { section.data(LE, data)? } else { &[] };
        if !is_kept {
            // Symbols name their sections by number, so each stays, though empty.
            section.sh_type.set(LE, elf::SHT_NOBITS);
            section.sh_link.set(LE, 0);
            section.sh_info.set(LE, 0);
        }
        section.sh_offset.set(LE, bytes.len() as u64);
        bytes.extend_from_slice(contents);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    header.e_shoff.set(LE, bytes.len() as u64);
    header.e_phoff.set(LE, 0);
    header.e_phnum.set(LE, 0);
    bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    bytes.extend_from_slice(pod::bytes_of_slice(&sections));
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_links_with_an_interface_and_runs_with_the_library() {
        let folder = tempfile::tempdir().unwrap();
        let run =
            |line: &str| std::process::Command::new("sh").args(["-c", line]).current_dir(&folder).status().unwrap();
        fs::write(folder.path().join("a.c"), "const char big[1 << 20] = {7}; int value(void) { return big[0]; }")
            .unwrap();
        fs::write(folder.path().join("main.c"), "int value(void); int main(void) { return value(); }").unwrap();
        assert!(run("gcc -shared -fPIC -Wl,-soname,liba.so a.c -o liba.so").success());
        let library = folder.path().join("liba.so");
        let interface = interface_of(File::open(&library).unwrap()).unwrap();
        assert!(interface.len() < 10_000);
        fs::write(folder.path().join("interface.so"), &interface).unwrap();
        assert_eq!(run("gcc main.c interface.so -o main && LD_LIBRARY_PATH=. ./main").code(), Some(7));
        cubinet_fuzz::bytes(&interface, |bytes| {
            fs::write(&library, bytes).unwrap();
            interface_of(File::open(&library).unwrap()).is_ok()
        });
    }
}
