//! Checks that equal code refers to equal things, whatever they are called and wherever they are.

use std::collections::{BTreeMap, BTreeSet};

use kiln_codeobject::{Image, Symbol, SymbolKind};
use kiln_inspect::DeviceCode;

pub fn faults(stock: &DeviceCode, ours: &DeviceCode) -> Vec<String> {
    let mut walk = Walk { images: [&stock.image, &ours.image], pairs: BTreeSet::new(), faults: Vec::new() };
    let exported: BTreeMap<_, _> = ours.exports().map(|symbol| (&symbol.name, symbol.address)).collect();
    for symbol in stock.exports().filter(|symbol| !symbol.name.ends_with(".kd")) {
        if let Some(&address) = exported.get(&symbol.name) {
            walk.pair([symbol.address, address], &symbol.name);
        }
    }
    walk.check_identity();
    walk.faults.extend(unshared_variables(stock, ours));
    walk.faults
}

struct Walk<'a> {
    images: [&'a Image<'a>; 2],
    /// Addresses that play the same part on the two sides.
    pairs: BTreeSet<[u64; 2]>,
    faults: Vec<String>,
}

/// A name without the suffixes that tell copies apart.
fn stem(name: &str) -> &str {
    name.split(['.', '$']).next().unwrap_or(name)
}

/// A cubin keeps constants among its variables, such as the source locations that OpenMP's
/// optimiser makes in each module.
fn is_mutable(symbol: &Symbol) -> bool {
    symbol.kind == SymbolKind::Variable && !symbol.name.starts_with("anon_$_")
}

impl Walk<'_> {
    fn pair(&mut self, addresses: [u64; 2], user: &str) {
        if self.pairs.insert(addresses)
            && let Err(fault) = self.compare(addresses, user)
        {
            self.faults.push(format!("`{user}` refers to {fault}"));
        }
    }

    fn compare(&mut self, [a, b]: [u64; 2], user: &str) -> Result<(), String> {
        let [stock, ours] = self.images;
        if let Some(before) = stock.functions.get(&a) {
            let after =
                ours.functions.get(&b).ok_or(format!("no function, in place of `{}`", before.name))?;
            if before.code == after.code {
                let references = before.references.iter().zip(&after.references);
                references.for_each(|(&a, &b)| self.pair([a, b], &before.name));
            } else if stem(&before.name) != stem(&after.name) {
                return Err(format!("`{}`, in place of `{}`", after.name, before.name));
            }
            return Ok(());
        }
        // What follows the list of constructors is not part of it.
        let follows_pointer =
            |image: &Image, address: u64| image.pointers.contains_key(&address.wrapping_sub(8));
        if user.starts_with("amdgcn.device.") && follows_pointer(stock, a) && follows_pointer(ours, b) {
            return Ok(());
        }
        let symbol = stock.symbol_at(a);
        if let Some(before) = symbol.filter(|symbol| symbol.exported) {
            let same = |after: &Symbol| {
                after.name == before.name && b.wrapping_sub(after.address) == a - before.address
            };
            if !ours.symbols.iter().any(same) {
                return Err(format!("something else in place of `{}`", before.name));
            }
        }
        if symbol.is_some_and(|symbol| symbol.name.ends_with("_kernel_environment")) {
            // The optimiser writes this along with its kernel.
            return Ok(());
        }
        // Data without a symbol is a string, or else at least a word.
        let unnamed_size = stock.text_at(a).map_or(4, |text| text.len() as u64 + 1);
        let size = symbol.map_or(unnamed_size, |symbol| symbol.address + symbol.size - a);
        let byte = |image: &Image, address| image.bytes_from(address).first().copied().unwrap_or(0);
        let name = symbol.map_or("a constant", |symbol| &symbol.name);
        if (0..size).any(|offset| byte(stock, a + offset) != byte(ours, b + offset)) {
            return Err(format!("other bytes in `{name}`"));
        }
        for (place, &target) in stock.pointers.range(a..a + size) {
            let counterpart =
                ours.pointers.get(&(place - a + b)).ok_or(format!("`{name}`, which lost a pointer"))?;
            self.pair([target, *counterpart], user);
        }
        Ok(())
    }

    /// Code and constants may be copied or merged. A variable may not.
    fn check_identity(&mut self) {
        let [stock, _] = self.images;
        let mut counterparts = [BTreeMap::new(), BTreeMap::new()];
        for &[a, b] in &self.pairs {
            let Some(symbol) = stock.symbol_at(a).filter(|symbol| is_mutable(symbol)) else {
                continue;
            };
            if counterparts[0].insert(a, b).is_some() {
                self.faults.push(format!("variable `{}` exists twice", symbol.name));
            }
            if counterparts[1].insert(b, a).is_some() {
                self.faults.push(format!("variable `{}` was merged with another", symbol.name));
            }
        }
    }
}

/// Kernels that share a variable in the stock link must share one in ours, even where their
/// instructions differ.
fn unshared_variables(stock: &DeviceCode, ours: &DeviceCode) -> Vec<String> {
    let after = users_of_variables(ours);
    let unshared =
        |users: &BTreeSet<_>| users.len() > 1 && !after.values().any(|sharers| users.is_subset(sharers));
    // A unit's own copy of OpenMP's runtime can lose paths that the shared one must keep.
    let before = users_of_variables(stock)
        .into_iter()
        .filter(|(symbol, _)| !symbol.name.starts_with("__omp_rtl_"))
        .filter(|(_, users)| unshared(users));
    before.map(|(symbol, users)| format!("{users:?} no longer share `{}`", symbol.name)).collect()
}

fn users_of_variables<'a>(code: &'a DeviceCode) -> BTreeMap<&'a Symbol, BTreeSet<&'a str>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for kernel in &code.object.kernels {
        let reached = code.entry(kernel).map(|entry| code.image.reach(entry)).unwrap_or_default();
        for symbol in reached.into_iter().filter_map(|address| code.image.symbol_at(address)) {
            if is_mutable(symbol) {
                users.entry(symbol).or_default().insert(kernel.name.as_str());
            }
        }
    }
    users
}
