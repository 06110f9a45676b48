//! Files in which some faults save each node's blocks by name, and which they trust after a restart.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ipnet::IpNet;

use crate::cidr;
use crate::switches::Fault;

pub struct Memory {
    folder: Option<PathBuf>,
    /// What an earlier process noted.
    pub saved: HashMap<String, Vec<IpNet>>,
}

impl Memory {
    pub fn open(state_dir: Option<PathBuf>) -> Self {
        let folder =
            state_dir.filter(|_| Fault::CountsOnlyRememberedNodes.is_on() || Fault::GivesRememberedBlocks.is_on());
        Self { saved: folder.as_deref().map(read_folder).unwrap_or_default(), folder }
    }

    pub fn note(&self, node: &str, blocks: &[IpNet]) {
        if let Some(folder) = &self.folder {
            write_file(&folder.join(node), blocks);
        }
    }
}

/// The blocks in each file, by its name.
pub fn read_folder(folder: &Path) -> HashMap<String, Vec<IpNet>> {
    let read = |file: fs::DirEntry| {
        let blocks = fs::read_to_string(file.path()).unwrap_or_default().lines().filter_map(cidr::parse).collect();
        (file.file_name().to_string_lossy().into_owned(), blocks)
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(read).collect()
}

pub fn write_file(file: &Path, blocks: &[IpNet]) {
    let _ = fs::write(file, blocks.iter().map(|block| format!("{block}\n")).collect::<String>());
}
