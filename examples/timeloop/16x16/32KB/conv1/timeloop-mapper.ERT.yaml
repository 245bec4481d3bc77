# synthetic
ERT:
    version: '0.4'
    tables:
      - name: system.mac[1..256]
        actions:
          - name: compute
            arguments: {}
            energy: 0.56
      - name: system.psum_spad[1..256]
        actions:
          - name: read
            arguments: {}
            energy: 0.12
          - name: write
            arguments: {}
            energy: 0.12
          - name: update
            arguments: {}
            energy: 0.12
      - name: system.weights_spad[1..256]
        actions:
          - name: read
            arguments: {}
            energy: 0.45
          - name: write
            arguments: {}
            energy: 0.45
          - name: update
            arguments: {}
            energy: 0.45
      - name: system.ifmap_spad[1..256]
        actions:
          - name: read
            arguments: {}
            energy: 0.09
          - name: write
            arguments: {}
            energy: 0.09
          - name: update
            arguments: {}
            energy: 0.09
      - name: system.shared_glb[1..1]
        actions:
          - name: read
            arguments: {}
            energy: 1.7
          - name: write
            arguments: {}
            energy: 1.7
          - name: update
            arguments: {}
            energy: 1.7
      - name: system.DRAM[1..1]
        actions:
          - name: read
            arguments: {}
            energy: 64.0
          - name: write
            arguments: {}
            energy: 64.0
          - name: update
            arguments: {}
            energy: 64.0
