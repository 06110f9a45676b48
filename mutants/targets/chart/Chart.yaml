apiVersion: v2
name: mutant
version: 0.1.0
