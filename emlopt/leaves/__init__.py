"""Branch and bound for a sum of trees, with a bound from messages between the trees and their features."""
