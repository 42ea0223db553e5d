"""The Pyomo writer: an encoding -> Pyomo components."""
