use super::round::alone;
use crate::model::arena::{self, List, Map};
use crate::rng::Rng;
use std::collections::HashMap;
use std::rc::Rc;

#[test]
fn a_list_behaves_as_a_vec_does_through_every_size_of_block() {
    let _alone = alone();
    let (mut list, mut vec, mut rng) = (List::default(), Vec::new(), Rng(1));
    for item in 0..40_000u64 {
        match rng.next() % 8 {
            0 => assert_eq!(list.pop(), vec.pop()),
            1 if !vec.is_empty() => {
                let index = vec.len() - 1 - rng.next() as usize % vec.len().min(50);
                assert_eq!(list.remove(index), vec.remove(index));
            }
            _ => {
                list.push(item);
                vec.push(item);
            }
        }
    }
    assert!(size_of_val(&vec[..]) > 128 << 10, "the list never had a mapping to itself");
    assert_eq!(*list, *vec);
    assert_eq!(*list.clone(), *vec);
}

#[test]
fn growing_a_list_never_shortens_it() {
    let _alone = alone();
    let mut list = List::default();
    list.grow_to(3, || 7);
    list.grow_to(1, || 8);
    list.grow_to(4, || 9);
    assert_eq!(*list, [7, 7, 7, 9]);
}

#[test]
fn a_list_drops_each_item_once_and_gives_its_memory_back() {
    let _alone = alone();
    let (item, before) = (Rc::new(()), arena::bytes_in_use());
    let mut list = List::default();
    list.grow_to(100, || Rc::clone(&item));
    list.remove(5);
    assert_eq!(Rc::strong_count(&item), 100);
    assert!(arena::bytes_in_use() > before);
    drop(list);
    assert_eq!((Rc::strong_count(&item), arena::bytes_in_use()), (1, before));
}

#[test]
fn lists_that_grow_and_end_in_turn_do_not_overlap() {
    let _alone = alone();
    let (mut lists, mut rng): ([List<usize>; 16], _) = (Default::default(), Rng(2));
    for _ in 0..20_000 {
        let index = rng.next() as usize % lists.len();
        if rng.next() % 100 == 0 {
            assert!(std::mem::take(&mut lists[index]).iter().all(|item| *item == index));
        }
        lists[index].push(index);
    }
}

#[test]
fn a_map_behaves_as_a_hash_map_does() {
    let _alone = alone();
    let (mut map, mut expected, mut rng) = (Map::default(), HashMap::new(), Rng(3));
    assert_eq!(map.get_mut(0), None);
    for value in 0..10_000 {
        // Keys that differ only in their low or their high bits, and zero among them.
        let key = (rng.next() % 2_000) << (rng.next() % 2 * 50);
        assert_eq!(map.get_mut(key), expected.get_mut(&key));
        assert_eq!(map.get_or_insert_with(key, || value), expected.entry(key).or_insert(value));
    }
    assert_eq!(map.len(), expected.len());
    assert_eq!(map.iter_mut().map(|(key, value)| (key, *value)).collect::<HashMap<_, _>>(), expected);
}
