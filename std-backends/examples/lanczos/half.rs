//! The states of half of the chain, and the bonds within it.

/// The states that have one number of spins up. A state is a word with a bit for each site.
pub struct Sector {
    pub states: Vec<u32>,
    /// For each state, the energy of its bonds' z parts.
    pub diagonal: Vec<f64>,
    /// For each state, the indices of those that one bond's exchange leads to.
    pub exchanges: Vec<Vec<u32>>,
}

pub struct Half {
    pub sites: usize,
    /// By the number of spins up.
    pub sectors: Vec<Sector>,
    /// Each state's index in its sector.
    pub indices: Vec<u32>,
}

impl Half {
    pub fn new(sites: usize) -> Self {
        let (mut states, mut indices) = (vec![Vec::new(); sites + 1], Vec::new());
        for state in 0..1u32 << sites {
            let sector = &mut states[state.count_ones() as usize];
            indices.push(sector.len() as u32);
            sector.push(state);
        }
        let exchanges_of = |&state: &u32| {
            let opposed = (0..sites - 1)
                .map(|site| 0b11 << site)
                .filter(|bond| (state & bond).count_ones() == 1);
            Vec::from_iter(opposed.map(|bond| indices[(state ^ bond) as usize]))
        };
        let sector = |states: Vec<u32>| {
            let exchanges = Vec::from_iter(states.iter().map(exchanges_of));
            let energy =
                |opposed: &Vec<u32>| 0.25 * (sites - 1) as f64 - 0.5 * opposed.len() as f64;
            Sector { diagonal: exchanges.iter().map(energy).collect(), exchanges, states }
        };
        Self { sites, sectors: states.into_iter().map(sector).collect(), indices }
    }
}
