# synthetic
architecture:
    version: '0.4'
    subtree:
      - name: system
        attributes:
            technology: "45nm"
            global_cycle_seconds: 1e-9
            PES: 64
            BUFFER_KB: 32
        local:
          - name: psum_spad[1..64]
          - name: weights_spad[1..64]
          - name: ifmap_spad[1..64]
          - name: shared_glb[1..1]
          - name: DRAM[1..1]
problem:
    instance:
        C: 3
        M: 64
        P: 112
        Q: 112
        R: 7
        S: 7
        N: 1
        Wstride: 1
        Hstride: 1
    version: '0.4'
compound_components:
    classes:
