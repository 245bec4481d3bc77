# synthetic
architecture:
    version: '0.4'
    subtree:
      - name: system
        attributes:
            technology: "45nm"
            global_cycle_seconds: 1e-9
            PES: 64
            BUFFER_KB: 256
        local:
          - name: psum_spad[1..64]
          - name: weights_spad[1..64]
          - name: ifmap_spad[1..64]
          - name: shared_glb[1..1]
          - name: DRAM[1..1]
problem:
    instance:
        C: 256
        M: 512
        P: 14
        Q: 14
        R: 1
        S: 1
        N: 1
        Wstride: 1
        Hstride: 1
    version: '0.4'
compound_components:
    classes:
